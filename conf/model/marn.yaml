# Multi-attention recurrent network. It needs the modalities aligned step by step.
name: marn
_target_: dlmf.models.baselines.MARN
hidden: {text: 64, audio: 16, video: 16, other: 16}
dropout: {text: 0.3, audio: 0.3, video: 0.3, other: 0.1}
attentions: 3  # K
memory: 16  # The width of the shared vector z.

search_space:
  model:
    attentions: [2, 3, 4]
    memory: [8, 16, 32]
