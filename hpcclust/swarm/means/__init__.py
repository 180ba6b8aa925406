"""The k-means objective of the searches."""
