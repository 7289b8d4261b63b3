# Stops beside trainer.patience, by a rule of your own.
early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: valid_loss
  mode: min
  min_delta: 0.0
  patience: 3
