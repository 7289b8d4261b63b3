name: step
_target_: torch.optim.lr_scheduler.StepLR
interval: epoch
step_size: 20
gamma: 0.1
