# CMU-MOSEI (Zadeh et al. 2018): sentiment from -3 to 3. It has no download, so it needs dataset.path.
defaults:
  - /_dataset@_here_
  - _self_

name: mosei
task: mosi
