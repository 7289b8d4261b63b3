defaults:
  - _fusion_network
  - _self_

name: lmf
fusion:
  _target_: dlmf.fusion.LMF
  rank: 4
