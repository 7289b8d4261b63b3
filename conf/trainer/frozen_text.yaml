# What text_encoder=roberta trains with: its wide features are fitted, and overfitted, in a few epochs.
defaults:
  - default
  - _self_

patience: 8
weight_decay: 1.0e-2
