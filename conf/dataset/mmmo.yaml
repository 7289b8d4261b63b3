# ICT-MMMO (Wöllmer et al. 2013): sentiment from 1 to 5.
defaults:
  - /_dataset@_here_
  - _self_

name: mmmo
task: mmmo
