"""The rows of a problem, as blocks spread over the ranks of a team."""
