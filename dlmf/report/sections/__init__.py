"""What a report says, a module per topic."""
