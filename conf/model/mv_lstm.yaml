# Multi-view LSTM. It needs the modalities aligned step by step.
name: mv_lstm
_target_: dlmf.models.baselines.MVLSTM
hidden: {text: 64, audio: 16, video: 16, other: 16}
dropout: {text: 0.3, audio: 0.3, video: 0.3, other: 0.1}
own_share: 0.5  # α: the share of its own hidden units that a view's gates read.
other_share: 0.5  # β: the share of each other view's.

search_space:
  model:
    own_share: [0.5, 0.75, 1.0]
    other_share: [0.25, 0.5, 1.0]
