defaults:
  - _command
  - _checkpoint
  - dataset: custom
  - _self_

samples: 4  # This many from the start of the split, or a list of ids.
split: null  # train, valid or test. With null, a count is of test samples, and ids may be of any.
make_splits: false  # Hold out the splits that new data lacks, as training would.
plots: 20  # Draw at most this many samples. The tables hold them all.
target: null  # The target to draw, where there are several; null is the first.

hydra:
  help:
    header: |
      Show the steps that predictions attended to, and how they change without each modality and step.

        dlmf explain checkpoint=DIR dataset=demo
        dlmf explain checkpoint=DIR dataset=mosi samples=[c7UH_rxdZv4_24,c7UH_rxdZv4_25]
