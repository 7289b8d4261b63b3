defaults:
  - _command
  - _checkpoint
  - _self_

masks: false  # Also take NAME_mask inputs. Without them, a sequence's step of only zeros and NaN is absent.

hydra:
  help:
    header: |
      Save a trained model as model.onnx, with its preprocessing, for any batch size and length.

        dlmf export checkpoint=DIR/best.ckpt
