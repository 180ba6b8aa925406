"""k-means, k-medoids and their kin."""
