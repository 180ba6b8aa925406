"""The k-medoids objective of the searches."""
