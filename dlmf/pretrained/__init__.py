"""Pretrained text encoders, which turn transcripts into the text modality."""
