"""Pretrained encoders of text, speech and images, behind one interface and one cache."""
