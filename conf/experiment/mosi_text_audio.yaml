# @package _global_
# For Dual-LMF on MOSI's text and audio: settings that a search chose on validation.
defaults:
  - override /dataset: mosi

recipe: paper
model:
  hidden: {text: 128, audio: 4}
  dropout: {text: 0.15, audio: 0.0}
  fusion: {rank: 4, temporal_rank: 1}
trainer:
  batch_size: 16
  learning_rate: 3.0e-3
  weight_decay: 0.0
