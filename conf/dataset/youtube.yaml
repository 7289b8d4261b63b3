# YouTube (Morency et al. 2011): sentiment of -1, 0 or 1.
defaults:
  - /_dataset@_here_
  - _self_

name: youtube
task: youtube
