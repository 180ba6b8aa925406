"""The three searches as their papers have them."""
