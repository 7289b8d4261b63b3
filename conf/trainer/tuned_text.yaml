# What text_encoder=roberta_tuned trains with.
defaults:
  - default
  - _self_

max_epochs: 4
