# An encoder per modality, then a fusion. `other` covers modalities with any other name.
_target_: dlmf.models.FusionNetwork
encoder: {text: lstm, audio: feed_forward, video: feed_forward, other: feed_forward}
hidden: {text: 64, audio: 16, video: 16, other: 16}
dropout: {text: 0.3, audio: 0.3, video: 0.3, other: 0.1}
