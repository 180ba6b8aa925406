"""The ant system for the travelling salesman."""
