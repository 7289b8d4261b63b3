trials: null  # In all, with those of earlier starts. null stops when more are unlikely to help.
sampler: tpe  # Or random, or grid.
prune: true  # End the trials that trail or overfit; see docs/sweeps.md.
first_rung: 3  # Pruning looks at this epoch, then at `reduction` times as many, and so on.
reduction: 4  # One in this many trials passes each rung.
finalists: null  # The best settings, which run again. null is one for every five trials, up to four.
reruns: 2  # The further seeds of each. The best mean on them wins.
final_seeds: 5
concurrency: null  # Trials at once; null chooses from the hardware and its free memory.
storage: null  # postgresql://USER@HOST/DATABASE lets several machines share the study.
study: null  # Its name there; null makes one from the settings and the data.
worker: 0  # With -m and a storage, range(N) starts N workers.
space: {}
