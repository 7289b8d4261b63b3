# What `train` and `sweep` share.
defaults:
  - _self_
  - optimizer: adam  # Before the model, whose file may choose another.
  - model: dual_lmf
  - dataset: mosi
  - trainer: default
  - scheduler: none
  - callbacks: none
  - text_encoder: none
  - logger: csv

seed: 1
recipe: null  # paper or auto. null is paper on the paper's datasets and the demo, and auto on all other data.
trust: []  # The modules of your own that an experiment file may import.
