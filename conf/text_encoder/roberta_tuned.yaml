# RoBERTa with its upper layers fine-tuned. The layers below stay frozen, and cached.
defaults:
  - roberta
  - _self_

name: roberta_tuned
layer: 10
tuned_layers: 4
