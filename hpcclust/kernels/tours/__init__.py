"""Kernels of the ant system for tours."""
