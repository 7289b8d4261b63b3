# What `train` and `sweep` share.
defaults:
  - _self_
  - model: dual_lmf
  - dataset: mosi
  - text_encoder: none
  - trainer: default
  - logger: csv

seed: 1
