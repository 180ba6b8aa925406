"""Kernels of the searches as their papers have them."""
