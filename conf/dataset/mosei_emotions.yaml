# CMU-MOSEI's six emotions (Zadeh et al. 2018). It needs dataset.path.
defaults:
  - /_dataset@_here_
  - _self_

name: mosei_emotions
task: multilabel
