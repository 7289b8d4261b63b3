"""Hyperparameter search: an Optuna study, with many trials at once."""

from dlmf.search.results import Sweep
from dlmf.search.runs import train_many
from dlmf.search.sweep import run_sweep

__all__ = ["Sweep", "run_sweep", "train_many"]
