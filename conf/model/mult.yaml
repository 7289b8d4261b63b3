# Multimodal transformer.
name: mult
_target_: dlmf.models.baselines.MulT
width: 32  # A multiple of heads.
heads: 4
layers: 2
kernel_size: 3
dropout: {text: 0.3, audio: 0.3, video: 0.3, other: 0.1}
inner_dropout: 0.1

search_space:
  model:
    width: [24, 32, 40]
    heads: [2, 4, 8]
    layers: [1, 2, 4]
    kernel_size: [1, 3, 5]
    inner_dropout: [0.0, 0.1, 0.2]
