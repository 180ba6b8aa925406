"""Compiled code: arrays in, arrays out. Nothing here knows about ranks, files or estimators."""
