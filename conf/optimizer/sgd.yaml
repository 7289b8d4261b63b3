name: sgd
_target_: torch.optim.SGD
momentum: 0.9
nesterov: false
