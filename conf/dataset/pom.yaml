# POM (Park et al. 2014): 16 speaker traits. Its text is rebuilt from transcripts.
defaults:
  - /_dataset@_here_
  - _self_

name: pom
task: pom
