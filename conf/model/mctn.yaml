# Multimodal cyclic translation network. It needs the modalities aligned step by step.
name: mctn
_target_: dlmf.models.baselines.MCTN
width: 32
source_dropout: 0.3
translation_weight: 0.1  # Of each of the three mean squared errors.

search_space:
  model:
    width: [16, 32, 64]
    source_dropout: [0.0, 0.1, 0.15, 0.2, 0.3, 0.5]
    translation_weight: [0.03, 0.1, 0.3]
