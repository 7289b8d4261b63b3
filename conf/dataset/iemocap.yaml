# IEMOCAP (Busso et al. 2008): neutral, happy, sad and angry. It needs dataset.path.
defaults:
  - /_dataset@_here_
  - _self_

name: iemocap
task: multilabel  # Or classification, for one class per utterance.
