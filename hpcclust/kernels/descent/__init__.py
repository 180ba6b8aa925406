"""The k-means descent that the island searches run thousands of times a second."""
