# What `predict`, `explain` and `export` share.
checkpoint: null  # A best.ckpt, or the folder of a run or a sweep. A list, [A,B,C], is an ensemble.
trust: []  # The modules of your own that the checkpoint may import.
text_model: null  # The name or folder of the model's text encoder, if that has moved.
device: auto
threads: 1  # One gives the very digits of a run's own predictions.
