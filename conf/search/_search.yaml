trials: 2000  # In all, with those of earlier starts.
sampler: tpe  # Or random, or grid.
prune: true
first_rung: 3  # Pruning looks at this epoch, then at `reduction` times as many, and so on.
reduction: 4  # One in this many trials passes each rung.
final_seeds: 5
concurrency: null  # Trials at once; null chooses from the hardware and its free memory.
storage: null  # postgresql://USER@HOST/DATABASE lets several machines share the study.
study: null  # Its name there; null makes one from the settings and the data.
worker: 0  # With -m and a storage, range(N) starts N workers.
space: {}
