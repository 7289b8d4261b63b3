"""Table 3: counts the operations that the real fusion modules run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from dlmf.build import factory
from dlmf.fusion import Fusion
from dlmf.paper.plan import FUSIONS, paper_sized

STEPS, WIDTH = 20, 32
MODALITIES = range(2, 7)
METHOD = (
    f"Counted from the operations that each fusion module runs in one forward pass, at the paper's sizes: "
    f"{STEPS} steps of {WIDTH} features per modality, ranks 4, one output. A multiply-add in a matrix "
    "product counts 2, any other arithmetic or tanh 1 per result, a sum 1 per term, and a softmax or "
    "log-sum-exp 3 per score. Masks, comparisons and copies count nothing, and the encoders are left out."
)
PER_RESULT = ("add", "sub", "mul", "div", "tanh")
PER_INPUT = {"sum": 1, "_softmax": 3, "logsumexp": 3}


class FlopCounter(TorchDispatchMode):
    """Applies `METHOD`. PyTorch's own counter sees only matrix products, and so misses an outer product."""

    def __init__(self) -> None:
        super().__init__()
        self.total = 0

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        name = func.overloadpacket.__name__
        if isinstance(result, Tensor) and result.is_floating_point():
            if name in ("mm", "bmm", "addmm"):
                self.total += result.numel() * (2 * args[-1].shape[-2] + (name == "addmm"))
            elif name in PER_RESULT:
                self.total += result.numel()
            elif name in PER_INPUT:
                self.total += PER_INPUT[name] * args[0].numel()
        return result


def count_flops(make_fusion: Callable[..., torch.nn.Module], modalities: int) -> int:
    """On the meta device, which has shapes but no numbers, so that huge tensors cost nothing."""
    dims = {str(modality): WIDTH for modality in range(modalities)}
    with torch.device("meta"):
        fusion = make_fusion(dims=dims, out_dim=1)
        features = {name: torch.empty(1, STEPS, WIDTH) for name in dims}
    with torch.no_grad(), FlopCounter() as counter:
        fusion(features)
    return counter.total


def measure_flops() -> dict[str, Any]:
    """The content of flops.json."""
    factories = {model: factory(paper_sized(model)["model"]["fusion"], Fusion) for model in FUSIONS}
    flops = {model: [count_flops(make, count) for count in MODALITIES] for model, make in factories.items()}
    return {"method": METHOD, "modalities": list(MODALITIES), "flops": flops}
