"""Questions about clusterings: scores, the number of clusters, comparisons, scaling and reports."""
