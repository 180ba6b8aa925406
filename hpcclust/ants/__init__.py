"""Self-organising ants, which find the number of clusters themselves."""
