"""Kernel ridge regression on features pooled over time: a floor that needs no tuning."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError, require_positive_integers
from dlmf.fusion.steps import masked_mean, zero_padding
from dlmf.models.base import DirectModel, Output
from dlmf.modules.windows import window_weights

MAX_SAMPLES = 200_000
PENALTIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
SAMPLES_PER_CHUNK = 1024


def _pool(steps: Tensor, mask: Tensor, windows: int) -> list[Tensor]:
    """Each sample's mean, its sd, and the means of its deviations in equal windows: (batch, width) each."""
    mean = masked_mean(steps, mask)
    deviations = zero_padding(steps - mean.unsqueeze(1), mask)
    edges = mask.sum(1, keepdim=True) * (torch.arange(windows + 1, device=mask.device) / windows)
    course = window_weights(mask, edges.to(steps.dtype)) @ deviations
    return [mean, masked_mean(deviations.square(), mask).sqrt(), course.flatten(1)]


class _GaussianKernel(nn.Module):
    """exp(−‖x − x_i‖²) for one modality's `_pool`. Its parts add equally to a mean ‖x − x_i‖² of 1."""

    centres: Tensor
    gains: Tensor

    def __init__(self, dim: int, windows: int) -> None:
        super().__init__()
        self.windows = windows
        self.register_buffer("centres", torch.zeros(0, dim * (2 + windows)))
        self.register_buffer("gains", torch.ones(3))

    def fit(self, steps: Tensor, mask: Tensor) -> None:
        variances = torch.stack(
            [part.var(0, correction=0).sum() for part in _pool(steps, mask, self.windows)]
        )
        # A modality of one step has neither an sd nor a course.
        varies = variances > 1e-8 * variances.max()
        self.gains = (2 * varies.sum() * variances).rsqrt().where(varies, 0)
        self.centres = self.points(steps, mask)

    def points(self, steps: Tensor, mask: Tensor) -> Tensor:
        return torch.cat([part * self.gains[n] for n, part in enumerate(_pool(steps, mask, self.windows))], 1)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        # A small penalty gives large coefficients that cancel, for which float32 is too coarse.
        points, centres = self.points(steps, mask).double(), self.centres.double()
        return (2 * points @ centres.T - points.square().sum(1, True) - centres.square().sum(1)).exp()


def _solve(design: Tensor, targets: Tensor, penalties: tuple[float, ...]) -> tuple[Tensor, Tensor]:
    """Ridge weights at the penalty with the least leave-one-out error, and those held-out predictions."""
    values, basis = torch.linalg.eigh(design.T @ design)
    design = design @ basis
    projected, squares = design.T @ targets, design.square()

    def fit(penalty: float) -> tuple[Tensor, Tensor]:
        shrink = 1 / (values.unsqueeze(1) + penalty)
        weights, leverage = shrink * projected, squares @ shrink
        return basis @ weights, (design @ weights - leverage * targets) / (1 - leverage)

    return min(map(fit, penalties), key=lambda found: float((found[1] - targets).square().sum()))


class Ridge(DirectModel):
    """y = Σ_i c_i k(x, x_i) + b, where k is the mean of a Gaussian kernel per modality.

    Classes are fitted as one-hot rows, and scaled into logits by what suits the held-out predictions best.

    Args:
        penalty: λ. None takes the one with the least leave-one-out error on the training split.
        windows: how many means describe a sequence's course.
        centres: the most x_i. With more training samples, the fit is Nyström's approximation.
    """

    coefficients: Tensor
    intercepts: Tensor

    def __init__(
        self, dims: Mapping[str, int], out_dim: int, penalty: float | None, windows: int, centres: int
    ) -> None:
        super().__init__()
        require_positive_integers(windows=windows, centres=centres)
        if penalty is not None and not (isinstance(penalty, int | float) and 0 < penalty < math.inf):
            raise DlmfError(f"penalty must be a number above 0, or null, not {penalty!r}")
        self.names, self.windows, self.most_centres = list(dims), windows, centres
        self.penalties = PENALTIES if penalty is None else (penalty,)
        self.kernels: Any = nn.ModuleList(_GaussianKernel(dim, windows) for dim in dims.values())
        self.register_buffer("coefficients", torch.zeros(0, out_dim, dtype=torch.float64))
        self.register_buffer("intercepts", torch.zeros(out_dim, dtype=torch.float64))

    def _kernel(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor], rows: Any) -> Tensor:
        pairs = zip(self.names, self.kernels, strict=True)
        each = [kernel(features[name][rows], masks[name][rows]) for name, kernel in pairs]
        return torch.stack(each).mean(0)

    def shorten(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Two steps for each window, either side of its mean by as much as keeps the sample's sd."""
        if steps.shape[1] <= 2 * self.windows:
            return steps, mask
        mean, sd, course = _pool(steps, mask, self.windows)
        course = course.unflatten(1, (self.windows, -1))
        within = (sd.square() - course.square().mean(1)).clamp(min=0).sqrt()
        pairs = course.unsqueeze(2) + torch.stack([mean + within, mean - within], 1).unsqueeze(1)
        return pairs.flatten(1, 2), mask.any(1, keepdim=True).expand(-1, 2 * self.windows)

    def bytes_to_fit(self, samples: int) -> int:
        return 32 * samples * min(samples, self.most_centres)

    def fit(
        self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor], targets: Tensor, classify: bool
    ) -> None:
        if len(targets) > MAX_SAMPLES:
            raise DlmfError(f"ridge takes up to {MAX_SAMPLES:,} training samples, not {len(targets):,}")
        rows = (~targets.isnan().all(1)).nonzero().squeeze(1)
        order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
        chosen = rows[order[: self.most_centres].to(rows.device)]
        for name, kernel in zip(self.names, self.kernels, strict=True):
            kernel.fit(features[name][chosen], masks[name][chosen])
        # In this basis the kernel is a dot product, so that kernel ridge is plain ridge.
        values, basis = torch.linalg.eigh(self._kernel(features, masks, chosen))
        kept = values > 1e-9 * values[-1]
        basis = basis[:, kept] * values[kept].rsqrt()
        design = torch.cat(
            [self._kernel(features, masks, part) @ basis for part in rows.split(SAMPLES_PER_CHUNK)]
        )
        fit = self._fit_classes if classify else self._fit_scores
        weights, self.intercepts = fit(design, targets[rows].double())
        self.coefficients = basis @ weights

    def _fit_scores(self, design: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Targets that are known for the same samples share a fit."""
        means, weights = targets.nanmean(0), design.new_zeros(design.shape[1], targets.shape[1])
        patterns, pattern_of = (~targets.isnan()).T.unique(dim=0, return_inverse=True)
        for number, known in enumerate(patterns):
            alike = pattern_of == number
            weights[:, alike] = _solve(design[known], (targets - means)[known][:, alike], self.penalties)[0]
        return weights, means

    def _fit_classes(self, design: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        classes = classes[:, 0].long()
        flags = nn.functional.one_hot(classes, len(self.intercepts)).double()
        shares = flags.mean(0)
        weights, held_out = _solve(design, flags - shares, self.penalties)
        scales = [2 ** (step / 4) for step in range(25)]
        scale = min(
            scales, key=lambda s: float(nn.functional.cross_entropy(s * (held_out + shares), classes))
        )
        # The task adds the log of the class frequencies back.
        return scale * weights, scale * shares - shares.clamp(min=1e-12).log()

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        first = features[self.names[0]]
        # An exported graph cannot loop over a batch of any size.
        starts = () if torch.compiler.is_exporting() else range(0, len(first), SAMPLES_PER_CHUNK)
        chunks = [slice(start, start + SAMPLES_PER_CHUNK) for start in starts] or [slice(None)]
        outputs = torch.cat([self._kernel(features, masks, rows) @ self.coefficients for rows in chunks])
        return Output((outputs + self.intercepts).to(first.dtype))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Make room for as many centres as the state has."""
        count = len(state_dict.get(f"{prefix}coefficients", ()))
        self.coefficients = self.coefficients.new_zeros(count, len(self.intercepts))
        for kernel in self.kernels:
            kernel.centres = kernel.centres.new_zeros(count, kernel.centres.shape[1])
        super()._load_from_state_dict(state_dict, prefix, *args)
