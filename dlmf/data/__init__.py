"""From files to one in-memory dataset type, and from there to batches."""
