defaults:
  - _command
  - _training
  - _self_
  - experiment: null

hydra:
  help:
    header: |
      Train one model, and test its best epoch.

        dlmf train model=dual_lmf dataset=demo
        dlmf train model=lmf dataset=mosi model.fusion.rank=8 trainer.learning_rate=3e-4
        dlmf train dataset.path=mine.npz dataset.task=classification
        dlmf train -m model=lmf,dual_lmf dataset=pom seed=1,2,3
        dlmf train experiment=DIR/best.yaml

      To resume an interrupted run, repeat its command with hydra.run.dir=ITS_FOLDER.
