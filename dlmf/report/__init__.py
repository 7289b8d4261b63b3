"""Turns run folders into tables, figures and verdicts, with intervals over test samples and seeds."""
