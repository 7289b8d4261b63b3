# What every command shares. Commands write their own config and log, so Hydra writes neither.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  output_subdir: null
  run:
    dir: outputs/${hydra.job.config_name}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/${hydra.job.config_name}/${now:%Y-%m-%d_%H-%M-%S_%f}
  callbacks:
    after_multirun:
      _target_: dlmf.cli.launch.AfterMultirun
  help:
    footer: Results go to a new folder under outputs/, or to hydra.run.dir=DIR.
    template: |
      ${hydra.help.header}
      Settings, with their current values (change one with a.b=value):

      $CONFIG
      ${hydra.help.footer}
