# Adam with its weight decay kept apart from the gradient.
name: adamw
_target_: torch.optim.AdamW
betas: [0.9, 0.999]
eps: 1.0e-8
