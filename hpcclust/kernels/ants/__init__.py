"""The moves of the ants that find the number of clusters themselves."""
