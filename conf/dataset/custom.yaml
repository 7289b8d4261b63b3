# Your own data, from dataset.path.
defaults:
  - /_dataset@_here_
  - _self_

name: custom
task: regression  # Or classification, or multilabel.
