# A linear warm-up, then half a cosine down to zero at trainer.max_epochs.
name: cosine
_target_: dlmf.modules.schedules.WarmupCosine
interval: step
warmup: 0.1  # The share of all steps.
