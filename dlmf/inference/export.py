"""A trained model as one ONNX graph, from raw features to predictions, for any batch size and length."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.data.dataset import Split
from dlmf.errors import DlmfError, require_extra
from dlmf.files import atomic_path
from dlmf.inference.onnx_lstm import OPSET, OnnxLSTM
from dlmf.pretrained.settings import TEXT
from dlmf.pretrained.text import TextEncoder
from dlmf.runs.predictor import Predictor

EXPORT_VERSION = 1
TOLERANCE = 1e-4
# An ONNX file holds at most 2 GiB.
MAX_BYTES = 2_000_000_000


class Graph(nn.Module):
    """The predictor as a function of plain tensors, in the order of `inputs`."""

    def __init__(self, predictor: Predictor, encoder: TextEncoder | None, masks: bool) -> None:
        super().__init__()
        self.predictor, self.encoder = predictor, encoder
        self.network = encoder.network.cpu() if encoder else None
        names = list(predictor.standardiser.dims)
        self.masked = [name for name in names if masks or (encoder and name == TEXT)]
        self.inputs = [*names, *(f"{name}_mask" for name in self.masked)]
        # An aligned model repeats a one-step modality, which a graph cannot decide on as it runs.
        self.one_step = predictor.one_step if predictor.layout.aligned else []
        self.outputs = [predictor.task.output_kind, *["spread"] * (len(predictor.members) > 1)]
        # With gradients, the exporter would also trace the backward pass of a loop, and fail on it.
        self.eval().requires_grad_(False)

    def modality_of(self, name: str) -> str:
        return name if name in self.predictor.standardiser.dims else name.removesuffix("_mask")

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        features = dict(zip(self.predictor.standardiser.dims, tensors, strict=False))
        given = dict(zip(self.masked, tensors[len(features) :], strict=True))
        if self.encoder:
            features[TEXT] = self.encoder.hidden_states(features[TEXT], given[TEXT])[-1]
        masks = {
            name: given[name] if name in given else self._real_steps(name, steps)
            for name, steps in features.items()
        }
        task = self.predictor.task
        with OnnxLSTM():
            members = task(self.predictor.run_members(self.predictor.standardiser(features, masks), masks))
        mean = task.link(members.mean(1))
        return (mean, task.link(members).std(1)) if "spread" in self.outputs else (mean,)

    def _real_steps(self, name: str, steps: Tensor) -> Tensor:
        zero_is_value = name in self.predictor.one_step and self.predictor.reading is not None
        return (steps.isfinite() if zero_is_value else steps.isfinite() & (steps != 0)).any(2)

    def sample(self, batch: int, lengths: dict[str, int]) -> dict[str, Tensor]:
        """Random inputs of the training data's scale, with some steps absent."""
        inputs = {}
        for name, scaler in self.predictor.standardiser.scalers.items():
            mask = torch.rand(batch, lengths[name]) < 0.7
            if self.encoder and name == TEXT:
                inputs[name] = torch.randint(len(self.encoder.tokenizer), mask.shape)
                mask = torch.arange(lengths[name]) <= torch.randint(lengths[name], (batch, 1))
            else:
                noise = torch.randn(*mask.shape, len(scaler.mean)) / scaler.gain.where(scaler.gain > 0, 1)
                inputs[name] = (scaler.mean.float() + noise).where(mask.unsqueeze(2), torch.nan)
            inputs[f"{name}_mask"] = mask
        return inputs

    @torch.no_grad()
    def expected(self, inputs: dict[str, Tensor]) -> np.ndarray:
        """What `dlmf predict` gives for a `sample`."""
        features = {name: inputs[name] for name in self.predictor.standardiser.dims}
        if self.encoder:
            features[TEXT] = self.encoder.hidden_states(inputs[TEXT], inputs[f"{TEXT}_mask"])[-1]
        masks = {name: inputs[f"{name}_mask"].numpy() for name in features}
        ids = np.arange(len(next(iter(masks.values()))))
        split = Split.from_padded({name: steps.numpy() for name, steps in features.items()}, masks, None, ids)
        return self.predictor.task.readable(self.predictor.outputs(split))


@contextlib.contextmanager
def _quiet_exporter() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def _lengths(graph: Graph, first: int) -> dict[str, int]:
    """A different length for each modality, unless the model needs them aligned."""
    stride = 0 if graph.predictor.layout.aligned else 1
    lengths = {name: first + stride * index for index, name in enumerate(graph.predictor.standardiser.dims)}
    return lengths | dict.fromkeys(graph.one_step, 1)


def _convert(graph: Graph) -> Any:
    example = graph.sample(3, _lengths(graph, 7))
    free_axes = [(0,) if graph.modality_of(name) in graph.one_step else (0, 1) for name in graph.inputs]
    shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free_axes)
    program = torch.onnx.export(
        graph,
        tuple(example[name] for name in graph.inputs),
        input_names=graph.inputs,
        output_names=graph.outputs,
        dynamic_shapes=(shapes,),
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    for name, value, axes in zip(graph.inputs, program.model.graph.inputs, free_axes, strict=True):
        shape: Any = value.shape
        names = "batch", f"{graph.modality_of(name)}_steps"
        program.rename_axes({shape[axis].value: names[axis] for axis in axes})
    return program.model_proto


def _require_agreement(graph: Graph, content: bytes) -> None:
    """Run the graph at sizes that it was not traced with."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    task = graph.predictor.task
    for batch, first in ((1, 1), (8, 4), (2, 13)):
        inputs = graph.sample(batch, _lengths(graph, first))
        found = session.run(None, {name: inputs[name].numpy() for name in graph.inputs})[0]
        if not np.allclose(found, graph.expected(inputs), TOLERANCE, TOLERANCE * task.host_scale):
            raise DlmfError("its graph gives other predictions than the model")


def export_onnx(predictor: Predictor, encoder: TextEncoder | None, path: Path, masks: bool) -> None:
    """Write the graph only if ONNX Runtime then agrees with the model."""
    require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    if not isinstance(masks, bool):
        raise DlmfError(f"masks must be true or false, not {masks!r}")
    if predictor.layout.by_group:
        raise DlmfError("a model that reads whole groups of samples cannot be exported; use dlmf predict")
    graph = Graph(deepcopy(predictor).cpu(), encoder, masks)
    if len({*graph.inputs, *graph.outputs}) < len(graph.inputs + graph.outputs):
        raise DlmfError(f"the graph's inputs and outputs need distinct names: {graph.inputs + graph.outputs}")
    if (size := sum(values.nbytes for values in graph.state_dict().values())) > MAX_BYTES:
        raise DlmfError(f"the weights take {size:,} bytes, past the {MAX_BYTES:,} that an ONNX file holds")
    torch.default_generator.manual_seed(0)
    try:
        with _quiet_exporter():
            model = _convert(graph)
        description = {
            "version": EXPORT_VERSION,
            "targets": predictor.task.label_names,
            "classes": predictor.task.describe().get("classes"),
            "tokenizer": encoder and encoder.files.source,
        }
        model.metadata_props.add(key="dlmf", value=json.dumps(description))
        content = model.SerializeToString()
        _require_agreement(graph, content)
    except Exception as error:
        # The exporter and the runtime share no narrower class of error.
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        if "user-specified ranges" in cause:
            cause = "it loops over its steps or samples in Python"
        names = " and ".join(dict.fromkeys(str(config.get("name")) for config in predictor.model_configs))
        raise DlmfError(f"{names} cannot be exported for any batch size and length: {cause}") from error
    with atomic_path(path) as partial:
        partial.write_bytes(content)
