# Adaptive language-guided multimodal transformer.
defaults:
  - _self_
  # As its authors train it. Adam's weight decay outweighs the faint first gradients, and nothing is learnt.
  - override /optimizer@_global_.optimizer: adamw

name: almt
_target_: dlmf.models.baselines.ALMT
width: 64  # A multiple of heads.
tokens: 8  # Each modality is reduced to this many.
heads: 8
head_width: 16
scales: 3  # How many times the language attends to the other modalities.
fusion_layers: 2
dropout: {text: 0.3, audio: 0.3, video: 0.3, other: 0.1}

search_space:
  model:
    width: [32, 64, 128]
    tokens: [4, 8]
    scales: [2, 3]
    fusion_layers: [1, 2, 4]
  trainer:
    learning_rate: [1.0e-4, 3.0e-4, 1.0e-3]
