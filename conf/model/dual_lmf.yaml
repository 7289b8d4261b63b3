defaults:
  - _fusion_network
  - _self_

name: dual_lmf
fusion:
  _target_: dlmf.fusion.DualLMF
  rank: 4  # R1
  temporal_rank: 4  # R2
  heads: 1  # d_k
  step_size: 1  # Average this many encoded steps.
  shared_attention: false
