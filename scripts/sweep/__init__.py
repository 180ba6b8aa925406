"""The parts of bench_sweep.py."""
