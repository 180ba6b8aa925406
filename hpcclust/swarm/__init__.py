"""Ant, cuckoo and gravitational search on islands."""
