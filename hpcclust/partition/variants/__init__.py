"""k-means with other distances, trimming and supervision, all on one alternating descent."""
