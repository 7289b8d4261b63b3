"""A module per named dataset, and their downloads."""
