# MELD (Poria et al. 2019): seven emotions. It needs dataset.path, the folder of its CSV files.
defaults:
  - /_dataset@_here_
  - _self_

name: meld
task: meld
