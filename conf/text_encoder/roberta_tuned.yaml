# RoBERTa with layers 5 to 8 fine-tuned. Those below stay frozen, and cached.
defaults:
  - roberta
  - _self_
  - override /trainer@_global_.trainer: tuned_text

name: roberta_tuned
tuned_layers: 4
