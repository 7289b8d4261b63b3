"""From recordings to features: decoding, faces, transcripts and the times of words."""
