"""What each modality scores alone, for a model that blends heads."""

import logging
from typing import Any

import numpy as np
import torch

from dlmf.lightning.data import TrainingData
from dlmf.lightning.module import FusionModule, each_sample_once
from dlmf.modules.blend import Blend
from dlmf.runs.results import EVALUATED_SPLITS

log = logging.getLogger(__name__)


@torch.no_grad()
def _head_outputs(module: FusionModule, data: TrainingData, split: str) -> tuple[np.ndarray, np.ndarray]:
    batches = data.batches(split, module.predictor.layout, module.predictor.device)
    return each_sample_once([(b.rows, b.labels, module.unblended(b.inputs).cpu().numpy()) for b in batches])


def describe_heads(module: FusionModule, data: TrainingData) -> dict[str, Any]:
    """For run.json: the scores of each modality's heads, of all of them, and of the fusion.

    Each of these parts is blended afresh on validation, as if it were the whole model.
    """
    if (blend := module.blend) is None:
        return {}
    splits, task = (
        {name: _head_outputs(module, data, name) for name in EVALUATED_SPLITS},
        module.unsmoothed_task,
    )
    sources, shares = (
        np.array([source for source, _ in blend.heads]),
        (blend.weights / blend.weights.sum()).cpu().numpy(),
    )
    parts = [(source, sources == source) for source in dict.fromkeys(sources) if source is not None]
    if (fused := np.array([source is None for source in sources])).any():
        parts += [("no fusion", ~fused)] * (len(parts) > 1) + [("only fusion", fused)]
    alone = []
    for name, kept in parts:
        own = Blend([head for head, keep in zip(blend.heads, kept, strict=True) if keep], blend.even)
        own.fit(splits["valid"][1][:, kept], splits["valid"][0], task)
        scores = {
            split: task.evaluate(labels, own.weights.numpy() @ outputs[:, kept])
            for split, (labels, outputs) in splits.items()
        }
        alone.append({"name": name, "share": float(shares[kept].sum())} | scores)
    named = {
        " ".join(filter(None, head)): float(share) for head, share in zip(blend.heads, shares, strict=True)
    }
    if not blend.even:
        log.info(
            "Blended on validation: %s", ", ".join(f"{name} {share:.0%}" for name, share in named.items())
        )
    return {"blend": named, "alone": alone}
