# @package _global_
# For Dual-LMF on MOSI's text and audio: the best of 60 trials on validation. See docs/results.md.
model:
  hidden: {text: 128, audio: 8}
  dropout: {text: 0.0, audio: 0.1}
  fusion: {rank: 16, temporal_rank: 1}
trainer:
  batch_size: 16
  learning_rate: 1.0e-3
  weight_decay: 0.0
