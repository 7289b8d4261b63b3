"""Exports an LSTM as ONNX's own operator. Torch's exporter would fix the number of steps."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

OPSET = 18
SETTINGS = ("has_biases", "num_layers", "dropout", "train", "bidirectional", "batch_first")


def _in_onnx_order(weight: Tensor) -> Tensor:
    admit, keep, candidate, emit = weight.chunk(4)
    return torch.cat([admit, emit, keep, candidate]).unsqueeze(0)


def _lstm(steps: Tensor, start: list[Tensor], weights: list[Tensor], batch_first: bool) -> tuple[Tensor, ...]:
    steps = steps.transpose(0, 1) if batch_first else steps
    inputs, recurrent, *biases = map(_in_onnx_order, weights)
    states, hidden, cell = torch.onnx.ops.symbolic_multi_out(
        "::LSTM",
        [steps, inputs, recurrent, torch.cat(biases, 1), None, *start],
        {"hidden_size": recurrent.shape[2]},
        dtypes=[steps.dtype] * 3,
        shapes=[[steps.shape[0], *start[0].shape], start[0].shape, start[1].shape],
        version=OPSET,
    )
    return states[:, 0].transpose(0, 1) if batch_first else states[:, 0], hidden, cell


class OnnxLSTM(TorchFunctionMode):
    """While exporting, replaces each LSTM of one layer and one direction."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if function is torch.lstm and torch.compiler.is_exporting() and not torch.is_tensor(arguments[1]):
            settings = dict(zip(SETTINGS, arguments[3:], strict=False)) | keywords
            if settings["has_biases"] and len(arguments[2]) == 4:
                return _lstm(arguments[0], arguments[1], arguments[2], settings["batch_first"])
        return function(*arguments, **keywords)
