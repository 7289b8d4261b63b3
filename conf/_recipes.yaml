# What each recipe changes. docs/recipes.md gives the reasons. A setting that you give is never changed.
paper:
  # Adam's weight decay pulls as hard as a faint gradient, and so can flatten attention or stop all learning.
  network:
    trainer: {weight_decay: 0.0}

auto:
  groups: {optimizer: adamw, scheduler: cosine, search: auto}
  training:
    trainer: {max_epochs: 60, patience: 30, learning_rate: 3.0e-3, weight_decay: 0.05, gradient_clip_val: 1.0}
  classes:
    trainer: {label_smoothing: 0.1}
  # For encoders with a fusion. A section named after a fusion's class amends it.
  network:
    model:
      _target_: dlmf.models.BlendedNetwork
      encoder: {text: conv, audio: conv, video: conv, other: conv}
      hidden: {text: 64, audio: 64, video: 64, other: 64}
      dropout: {text: 0.2, audio: 0.2, video: 0.2, other: 0.2}
      steps: 32  # Longer sequences are averaged into this many windows.
      time_crop: 0.15  # In training, they lose up to this share at each end.
      fused_width: 16  # d_h
  # These two grow exponentially with the number of modalities.
  dlmf.fusion.TFN:
    model:
      hidden: {text: 16, audio: 16, video: 16, other: 16}
  dlmf.fusion.FTLMF:
    model:
      fusion: {step_size: 4}
