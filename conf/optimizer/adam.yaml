# The rate and the decay are trainer.learning_rate and trainer.weight_decay, for every optimizer.
name: adam
_target_: torch.optim.Adam
betas: [0.9, 0.999]
eps: 1.0e-8
