# The training median, or the training majority.
name: constant
_target_: dlmf.models.Constant
