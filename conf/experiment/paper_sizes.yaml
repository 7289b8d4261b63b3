# @package _global_
# The sizes of the paper's sections 7.3 and 7.4, for TFN, LMF, FT-LMF and Dual-LMF. Its ranks are our defaults.
recipe: paper
model:
  hidden: {text: 32, audio: 32, video: 32, other: 32}
