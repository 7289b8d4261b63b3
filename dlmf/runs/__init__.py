"""What a run leaves behind: its folder, identity, checkpoint, predictions and provenance."""
