# Multimodal InfoMax.
name: mmim
_target_: dlmf.models.baselines.MMIM
summary: auto  # Or lstm, mean or first; one value, or one per modality. auto averages a pretrained encoder's text.
hidden: {text: 64, audio: 16, video: 16, other: 32}
dropout: {text: 0.3, audio: 0.3, video: 0.3, other: 0.1}
width: 128  # Of the fusion.
head_dropout: 0.1
memory: 32  # Earlier samples that join the batch to estimate an entropy.
contrast_weight: 0.1  # α
bound_weight: 0.1  # β

search_space:
  model:
    width: [64, 128]
    head_dropout: [0.0, 0.1, 0.2]
    contrast_weight: [0.03, 0.1, 0.3]
    bound_weight: [0.01, 0.03, 0.1, 0.3]
