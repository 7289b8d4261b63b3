# Lowers the rate when trainer.monitor stalls.
name: plateau
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
interval: epoch
factor: 0.5
patience: 5
