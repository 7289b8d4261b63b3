# The paper names the settings but no values, so these are LMF's (Liu et al. 2018).
# A list gives choices, {low: 1e-4, high: 1e-2, log: true} a range, and null removes an entry.
defaults:
  - _search
  - _self_

space:
  model:
    hidden:
      text: [64, 128, 256]
      audio: [4, 8, 16]
      video: [4, 8, 16]
      other: [4, 8, 16]
    dropout:
      text: [0.0, 0.1, 0.15, 0.2, 0.3, 0.5]
      audio: [0.0, 0.1, 0.15, 0.2, 0.3, 0.5]
      video: [0.0, 0.1, 0.15, 0.2, 0.3, 0.5]
      other: [0.0, 0.1, 0.15, 0.2, 0.3, 0.5]
    fusion:
      rank: [1, 4, 8, 16]
      temporal_rank: [1, 4, 8, 16]
  trainer:
    learning_rate: [3.0e-4, 5.0e-4, 1.0e-3, 3.0e-3]
    weight_decay: [0.0, 0.001, 0.002, 0.01]
    batch_size: [16, 32, 64, 128]
