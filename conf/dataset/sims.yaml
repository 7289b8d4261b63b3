# CH-SIMS (Yu et al. 2020): sentiment from -1 to 1. It has no download, so it needs dataset.path.
defaults:
  - /_dataset@_here_
  - _self_

name: sims
task: sims
