defaults:
  - _command
  - _training
  - search: paper
  - _self_
  - experiment: null

hydra:
  # Each sweep gets a folder in here, named after its settings and data, so the same command resumes it.
  run:
    dir: outputs/sweep
  sweep:
    dir: outputs/sweep
    subdir: .
  help:
    header: |
      Search settings on the validation split, then test the best on fresh seeds.

        dlmf sweep model=dual_lmf dataset=demo search.trials=20
        dlmf sweep model=dual_lmf dataset=mosi search.sampler=random search.prune=false
        dlmf sweep dataset=mosi search=my_space.yaml trainer.batch_size=32

      A setting that you give is not searched. The same command resumes an interrupted sweep.
