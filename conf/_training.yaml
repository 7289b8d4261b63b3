# What `train` and `sweep` share.
defaults:
  - _self_
  - model: dual_lmf
  - dataset: mosi
  - trainer: default
  - optimizer: adam
  - scheduler: none
  - callbacks: none
  - text_encoder: none
  - logger: csv

seed: 1
trust: []  # The modules of your own that an experiment file may import.
