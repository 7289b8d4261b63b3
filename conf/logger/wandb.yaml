name: wandb
project: dlmf
entity: null
group: null
mode: null  # offline needs no account; null follows WANDB_MODE.
