# Deep fusion: a network per modality predicts, and another combines the predictions.
name: df
_target_: dlmf.models.baselines.DeepFusion
hidden: {text: 64, audio: 16, video: 16, other: 16}
dropout: {text: 0.3, audio: 0.3, video: 0.3, other: 0.1}
combiner_hidden: 32

search_space:
  model:
    combiner_hidden: [16, 32, 64]
