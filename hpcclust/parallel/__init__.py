"""Ranks and threads: teams, row splits, exact sums, random streams and failing together."""
