# What matters under recipe=auto. conf/search/paper.yaml shows the other forms that an entry may take.
defaults:
  - _search
  - _self_

first_rung: 8  # After the warm-up, during which a high learning rate would always lead.
reduction: 3
space:
  model:
    encoder:
      text: [conv, gru, transformer]
      audio: [conv, gru, transformer]
      video: [conv, gru, transformer]
      other: [conv, gru, transformer]
    hidden:
      text: [32, 64, 128]
      audio: [16, 32, 64]
      video: [16, 32, 64]
      other: [32, 64, 128]
    dropout:
      text: [0.1, 0.2, 0.35, 0.5]
      audio: [0.1, 0.2, 0.35, 0.5]
      video: [0.1, 0.2, 0.35, 0.5]
      other: [0.1, 0.2, 0.35, 0.5]
    steps: [16, 32, 64]
    time_crop: [0.0, 0.15, 0.3]
    fusion:
      rank: [1, 4, 8]
  trainer:
    learning_rate: [3.0e-4, 1.0e-3, 3.0e-3, 1.0e-2]
    weight_decay: [0.0, 0.05, 0.3]
