"""Kernels of agglomerative clustering."""
