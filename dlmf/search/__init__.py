"""Hyperparameter search: an Optuna study, with many trials at once."""

from dlmf.search.sweep import Sweep, run_sweep, train_many

__all__ = ["Sweep", "run_sweep", "train_many"]
