"""What the CPU that numba compiles for can do. NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override it."""

from numba.core.registry import cpu_target

_, CPU_NAME, _features = cpu_target.target_context.codegen().magic_tuple()
_switches = {flag[1:]: flag[0] == "+" for flag in _features.split(",") if flag}  # the last mention counts
FEATURES = frozenset(name for name, is_on in _switches.items() if is_on)

VECTOR_BITS = 128
if "avx2" in FEATURES and _switches.get("avx", True):
    VECTOR_BITS = 512 if {"avx512f", "avx512bw"} <= FEATURES else 256
