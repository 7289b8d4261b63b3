# Late fusion: the plain mean of each modality's own heads. It is recipe=auto's network without the fusion.
name: late
_target_: dlmf.models.BlendedNetwork
encoder: {text: conv, audio: conv, video: conv, other: conv}
hidden: {text: 64, audio: 64, video: 64, other: 64}
dropout: {text: 0.2, audio: 0.2, video: 0.2, other: 0.2}
steps: 32
time_crop: 0.15
