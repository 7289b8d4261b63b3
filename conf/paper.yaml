defaults:
  - _command
  - _dataset@dataset
  - trainer: default
  - logger: csv
  - search: paper
  - _self_
  - dataset: null

targets: [table1, table2, table3, table4, figure5, figure6]
data: null  # null downloads the datasets. Or demo, a file, or a folder with a file or folder per dataset.
dataset:
  name: null  # dataset=NAME runs every target on that one, and says what `data` holds.
  task: null

trials: 100  # For each model on each dataset. The paper used 2000.
seeds: 5
search:
  trials: ${trials}
  final_seeds: ${seeds}
dry_run: false  # Print the estimate of the time, and stop.

models: [dual_lmf, ft_lmf, lmf, tfn, svm, df, mv_lstm, bc_lstm, marn, mctn]
step_sizes: [1, 2, 4, 10, 20]  # Figure 5.
ranks: [1, 2, 4, 8]  # Figure 6, for both R1 and R2.

hydra:
  run:
    dir: outputs/paper
  help:
    header: |
      Rerun the tables and figures of "Dual Low-Rank Multimodal Fusion", and report which claims hold.

        dlmf paper data=demo trials=2 seeds=2 trainer.max_epochs=5
        dlmf paper 'targets=[table1]' trials=2000
        dlmf paper 'targets=[table1,figure5]' data=aligned_50.pkl dataset=mosi
    footer: Results go to outputs/paper, or to hydra.run.dir=DIR. A rerun does only what is missing or stale.
