defaults:
  - _command
  - optional problem: null # Optional, so that the path of your own file is accepted too.
  - dataset: null
  - _self_

folder: null # Where the problem's data files are. By default beside it; for an example, the current folder.
project: null # The folder of an earlier run. Its fit scores these samples, and nothing is fitted.
init: null # The folder of an earlier run, whose factors are the start.

# Each null leaves the setting to the problem file. docs/coupled-command.md describes them.
rank: null # One rank, or one for each dataset: [3,4].
sigma: null # For every coupling. 0 is exact.
nonnegative: null # This and the next four take true, a mode's name, or a list of modes.
unimodal: null
centre: null # true is across the first mode.
scale: null # true is within the last mode.
fixed: null # The modes that keep their factors from init.
smooth: null # A weight by mode: {emission:10}.
sparse: null # A share of zeros by mode: {sample:0.5}.
pin_scale: null
shrink_missing: null
compress: null
starts: null
max_iterations: null
tolerance: null
seed: null
device: null
split_half: null # Also fit two halves of the samples, and compare them.
select: # Candidates, chosen between by held-out entries.
  ranks: null
  sigmas: null
  holdout: null
  repeats: null

# For dataset= only.
splits: [train]
standardise: true

hydra:
  help:
    header: |
      Fit CP models to several tensors or matrices at once, with some of their factors coupled.

        dlmf decompose problem=demo
        dlmf decompose problem=path/to/my.yaml sigma=0.01
        dlmf decompose problem=path/to/my.yaml 'select.ranks=[2,3,4]'
        dlmf decompose problem=path/to/new.yaml project=RUN_FOLDER
        dlmf decompose dataset=youtube rank=5
