defaults:
  - _command
  - _checkpoint
  - dataset: custom
  - _self_

split: null  # train, valid or test; null is all. New data without splits is all "test".
make_splits: false  # Hold out the splits that new data lacks, as training would.

hydra:
  help:
    header: |
      Write a trained model's predictions to predictions.csv. The data needs no labels.

        dlmf predict checkpoint=DIR/best.ckpt dataset.path=new.npz
        dlmf predict checkpoint=DIR dataset=mosi split=test
        dlmf predict checkpoint=DIR dataset=mosi dataset.modalities=[text,audio]   (without video)
