# Modality-invariant and -specific representations.
name: misa
_target_: dlmf.models.baselines.MISA
summary: auto  # Or lstm, mean or first; one value, or one per modality. auto averages a pretrained encoder's text.
hidden: {text: 64, audio: 16, video: 16, other: 16}
dropout: {text: 0.3, audio: 0.3, video: 0.3, other: 0.1}
width: 64  # Of the shared and private vectors; a multiple of heads.
heads: 2
inner: 256
head_dropout: 0.2
similarity_weight: 0.3
difference_weight: 0.1
reconstruction_weight: 1.0

search_space:
  model:
    width: [64, 128]
    head_dropout: [0.0, 0.2, 0.5]
    similarity_weight: [0.1, 0.3, 1.0]
    difference_weight: [0.1, 0.3, 1.0]
    reconstruction_weight: [0.3, 1.0]
