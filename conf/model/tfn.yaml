defaults:
  - _fusion_network
  - _self_

name: tfn
fusion:
  _target_: dlmf.fusion.TFN
