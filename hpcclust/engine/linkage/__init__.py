"""Trees of merges, for hierarchical clustering and for seeding many centres."""
