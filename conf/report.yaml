defaults:
  - _command
  - _self_

runs: outputs  # A folder of runs and sweeps, at any depth. Or several: [DIR,DIR].
title: Results
reference: null  # The model that the others are compared with; null is dual_lmf, or else the best on validation.
paper: null  # Add the Dual-LMF paper's claims and figures; null does so if `dlmf paper` made all the runs.
rank_margin: 0.03  # There, low ranks "do as well" if they lose less than this share of the high ranks' score.
robustness: false  # First test each run on damaged data, unless that has been done.
trust: []  # For that test, the modules of your own models.

hydra:
  help:
    header: |
      Compare finished runs: tables with error bars, intervals for differences, and figures.

        dlmf report
        dlmf report runs=outputs/paper
        dlmf report 'runs=[mine,baselines]' reference=lmf robustness=true hydra.run.dir=report
