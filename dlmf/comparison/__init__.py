"""Runs what a comparison of models still lacks, and keeps what is finished."""
