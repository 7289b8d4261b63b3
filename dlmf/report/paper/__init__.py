"""What only the report on the Dual-LMF paper holds: its claims, its figures and its quoted scores."""
