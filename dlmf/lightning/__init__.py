"""The LightningModule and the LightningDataModule, for a Trainer of your own.

data = MultimodalDataModule("mine.npz", task="classification", batch_size=32)
module = FusionModule.for_data(data, model="dual_lmf", rank=8)
pl.Trainer(callbacks=[pl.callbacks.EarlyStopping("valid_loss")]).fit(module, data)
"""

from dlmf.lightning.datamodule import MultimodalDataModule
from dlmf.lightning.module import FusionModule

__all__ = ["FusionModule", "MultimodalDataModule"]
