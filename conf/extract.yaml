defaults:
  - _command
  - dataset: custom
  - _self_

device: auto

hydra:
  help:
    header: |
      Make features from recordings, and save them as features.h5, which every other command opens.

        dlmf extract dataset.path=DIR                (DIR/labels.csv and DIR/clips/clip7.mp4)
        dlmf extract dataset.path=DIR 'dataset.modalities=[audio]' dataset.media.audio_model=log_mel
