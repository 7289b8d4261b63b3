# CMU-MOSI (Zadeh et al. 2016): sentiment from -3 to 3.
defaults:
  - /_dataset@_here_
  - _self_

name: mosi
task: mosi
