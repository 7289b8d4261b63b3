# Keeps more epochs than best.ckpt does, under lightning/checkpoints.
model_checkpoint:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  monitor: valid_loss
  mode: min
  save_top_k: 3
