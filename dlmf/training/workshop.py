"""Makes learners from settings, with the data prepared once for all of them."""

from dataclasses import dataclass, field
from typing import Any

import torch

from dlmf.build import model_factory
from dlmf.data.dataset import MultimodalDataset
from dlmf.training.data import TrainingData
from dlmf.training.lanes import Lane
from dlmf.training.learner import Learner
from dlmf.training.settings import TrainerSettings


@dataclass
class Workshop:
    """What the trials and runs of one process share: the dataset, and its tensors on their device."""

    dataset: MultimodalDataset
    prepared: dict[tuple[Any, ...], TrainingData] = field(default_factory=dict)

    def training_data(self, config: dict[str, Any], device: torch.device) -> TrainingData:
        key = config["dataset"]["task"], tuple(config["trainer"]["unstandardised"]), device
        if key not in self.prepared:
            self.prepared[key] = TrainingData(self.dataset, *key)
        return self.prepared[key]

    def learner(self, config: dict[str, Any], lane: Lane) -> Learner:
        settings = TrainerSettings.from_config(config["trainer"])
        data = self.training_data(config, lane.device)
        return Learner(model_factory(config["model"]), data, settings, config["seed"], lane)
