defaults:
  - _fusion_network
  - _self_

name: ft_lmf
fusion:
  _target_: dlmf.fusion.FTLMF
  rank: 4
  heads: 1  # d_k
  step_size: 1  # Average this many encoded steps.
