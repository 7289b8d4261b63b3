# Self-supervised multi-task learning, with a generated label for each modality.
name: self_mm
_target_: dlmf.models.baselines.SelfMM
summary: auto  # Or lstm, mean or first; one value, or one per modality. auto averages a pretrained encoder's text.
hidden: {text: 64, audio: 16, video: 32, other: 32}
dropout: {text: 0.3, audio: 0.3, video: 0.3, other: 0.1}
width: 128  # Of the fusion's head.
own_width: 32  # Of each modality's head.
head_dropout: 0.1

search_space:
  model:
    width: [64, 128]
    own_width: [16, 32, 64]
    head_dropout: [0.0, 0.1, 0.2]
