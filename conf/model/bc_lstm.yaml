# Bidirectional contextual LSTM, over the samples of a group; without groups, over a sample's steps.
name: bc_lstm
_target_: dlmf.models.baselines.BCLSTM
hidden: {text: 64, audio: 16, video: 16, other: 16}
dropout: {text: 0.3, audio: 0.3, video: 0.3, other: 0.1}
joint_hidden: 32

search_space:
  model:
    joint_hidden: [16, 32, 64]
