# Generated: the label depends on one step of each modality. See dlmf/data/benchmarks/demo.py.
defaults:
  - /_dataset@_here_
  - _self_

name: demo
task: regression
