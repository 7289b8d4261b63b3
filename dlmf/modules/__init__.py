"""Encoders and other parts that models are made of."""
