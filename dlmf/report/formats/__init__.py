"""How a report is written, a module per format."""
