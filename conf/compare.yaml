defaults:
  - _command
  - _training
  - search: paper
  - _self_
  - experiment: null

models: [dual_lmf, lmf, tfn]  # Names, or your own YAML files.
trials: 0  # Of a search, for each model alike; 0 trains each with its settings as they are.
seeds: 5
folds: null  # A number cross-validates, with a group's samples kept together.
ablate: false  # true adds each modality alone and all but each. Or subsets, such as [[audio],[audio,video]].
reference: null  # The model that the others are compared with; null is the first.
title: Comparison
dry_run: false  # Print the estimate of the time, and stop.

hydra:
  # Each dataset gets a folder in here, so the same command finds what it finished.
  run:
    dir: outputs/compare
  help:
    header: |
      Train several models alike, and make a paper's table of them.

        dlmf compare 'models=[lmf,dual_lmf]' dataset=demo seeds=3
        dlmf compare 'models=[mine.yaml,dual_lmf,lmf]' dataset=mosi trials=50
        dlmf compare dataset.path=mine.npz dataset.task=classification folds=5 ablate=true
    footer: Results go to outputs/compare/DATA, or to hydra.run.dir=DIR. A rerun does only what is missing or stale.
