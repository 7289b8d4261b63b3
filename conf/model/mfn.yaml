# Memory fusion network.
name: mfn
_target_: dlmf.models.baselines.MFN
hidden: {text: 64, audio: 16, video: 16, other: 32}
dropout: {text: 0.3, audio: 0.3, video: 0.3, other: 0.1}
memory: 64
inner: 64  # The hidden layer of each small network.
inner_dropout: 0.2
aligned: true  # With false, each modality is stretched to the length of the text, or else of the first.

search_space:
  model:
    memory: [32, 64, 128, 256]
    inner: [32, 64, 128]
    inner_dropout: [0.0, 0.2, 0.5]
