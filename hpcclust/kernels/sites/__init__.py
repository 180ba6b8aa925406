"""k-medoids on a table of whole-number costs: any row is a site, and the medoids are the open ones."""
