# What `train` and `sweep` share.
defaults:
  - _self_
  - model: dual_lmf
  - dataset: mosi
  - trainer: default
  - text_encoder: none
  - logger: csv

seed: 1
