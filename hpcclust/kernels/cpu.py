"""What the CPU that numba compiles for can do. NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override it."""

from numba.core.registry import cpu_target

_, CPU_NAME, _features = cpu_target.target_context.codegen().magic_tuple()
FEATURES = frozenset(flag[1:] for flag in _features.split(",") if flag.startswith("+"))

VECTOR_BITS = 512 if "avx512bw" in FEATURES else 256 if "avx2" in FEATURES else 128
