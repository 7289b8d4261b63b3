defaults:
  - _command
  - dataset: demo
  - _self_

hydra:
  help:
    header: |
      Show a dataset as training would see it: sizes, padding, empty modalities, missing values and labels.

        dlmf inspect dataset=youtube
        dlmf inspect dataset=mosi dataset.path=aligned_50.pkl
        dlmf inspect dataset.path=mine.npz
