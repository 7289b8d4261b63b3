"""A Hugging Face image model as a function from a picture to one step of features."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlmf.errors import DlmfError
from dlmf.pretrained.base import FrozenEncoder, in_bfloat16, running
from dlmf.pretrained.hub import MODEL_FILES, ModelFiles

IMAGES_PER_BATCH = 64


class ImageEncoder(FrozenEncoder[np.ndarray]):
    """From (height, width, 3) bytes to the mean of the last layer's output over the picture, (1, width)."""

    def __init__(self, model: str) -> None:
        self.files = ModelFiles(model, "image encoder", "media", MODEL_FILES)

    @property
    def identity(self) -> list[Any]:
        return [self.files.digest]

    @cached_property
    def processor(self) -> Any:
        with self.files.loading() as transformers:
            # Pillow's, so that features do not depend on whether torchvision is installed.
            return transformers.AutoImageProcessor.from_pretrained(self.files.folder, backend="pil")

    @cached_property
    def network(self) -> Any:
        network = self.files.network()
        network = getattr(network, "vision_model", network)
        if network.main_input_name != "pixel_values":
            raise DlmfError(f"{self.files} does not read images")
        return network

    def batch_size(self, longest: int, device: torch.device) -> int:
        return 1 if in_bfloat16(device) else IMAGES_PER_BATCH

    def forward(self, inputs: list[np.ndarray], device: torch.device) -> list[Tensor]:
        with running(self.network, device):
            given = self.processor(inputs, input_data_format="channels_last", return_tensors="pt")
            states = self.network(pixel_values=given["pixel_values"].to(device)).last_hidden_state.float()
        # Convolutions give (batch, width, rows, columns), and transformers (batch, patches, width).
        return list(states.mean((2, 3) if states.ndim == 4 else 1).cpu().split(1))
