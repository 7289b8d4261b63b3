"""Hyperparameter search: an Optuna study, with many trials at once."""

from dlmf.runs.results import Sweep

__all__ = ["Sweep"]
