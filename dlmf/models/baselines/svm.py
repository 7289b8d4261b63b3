"""A support-vector machine on time-averaged features: fitted by scikit-learn, kept and run as tensors."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlmf.errors import DlmfError
from dlmf.fusion.steps import masked_mean
from dlmf.models.base import DirectModel, Output

MAX_SAMPLES = 100_000
# Up to here the kernel matrix, at most 2 GiB, is one matrix product. libsvm's own entries come far slower.
MAX_SAMPLES_FOR_A_MATRIX = 2**14
CALIBRATION_FOLDS = 3
VECTORS_PER_CHUNK = 2048


def _kernel(points: Tensor, vectors: Tensor, gamma: Tensor | float) -> Tensor:
    """exp(−γ ‖x − x_i‖²), (points, vectors). In place, since it may be large."""
    distances = (points @ vectors.T).mul_(-2).add_(points.square().sum(1, keepdim=True))
    return distances.add_(vectors.square().sum(1)).clamp_(min=0).mul_(-gamma).exp_()


class _Samples:
    """The training points, (samples, width), to which scikit-learn's machines are fitted."""

    def __init__(self, points: Tensor, gamma: float) -> None:
        self.points, self.gamma = points, gamma
        small = len(points) <= MAX_SAMPLES_FOR_A_MATRIX
        self.matrix = _kernel(points, points, gamma).numpy() if small else None

    def _inputs(self, rows: np.ndarray) -> np.ndarray:
        if self.matrix is None:
            return self.points.numpy()[rows]
        return self.matrix if len(rows) == len(self.matrix) else self.matrix[np.ix_(rows, rows)]

    def fit(self, machine: Any, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit each column on its known values. Gives dual coefficients (samples, columns), and intercepts."""
        machine.set_params(kernel="rbf" if self.matrix is None else "precomputed", gamma=self.gamma)
        coefficients, intercepts = np.zeros(columns.shape), np.zeros(columns.shape[1])
        for number, column in enumerate(columns.T):
            known = np.flatnonzero(~np.isnan(column))
            if len(np.unique(column[known])) > 1:
                machine.fit(self._inputs(known), column[known])
                coefficients[known[machine.support_], number] = machine.dual_coef_[0]
                intercepts[number] = machine.intercept_[0]
            elif len(known):
                intercepts[number] = column[known[0]]
        return coefficients, intercepts


class SVM(DirectModel):
    """y = Σ_i c_i exp(−γ ‖x − x_i‖²) + b, where x concatenates the modalities' means over time.

    Regression fits a machine per target. Classification fits one per class against the rest; a logistic
    regression on their cross-validated scores gives logits. It is linear, so it folds into c and b.

    Args:
        cost: C, the price of an error.
        epsilon: regression errors below this, in the task's scaled units, are free.
        relative_gamma: γ as a multiple of 1 / (the width of x × its variance).
    """

    support_vectors: Tensor
    coefficients: Tensor
    intercepts: Tensor
    gamma: Tensor

    def __init__(
        self, dims: Mapping[str, int], out_dim: int, cost: float, epsilon: float, relative_gamma: float
    ) -> None:
        super().__init__()
        for name, value in {"cost": cost, "relative_gamma": relative_gamma}.items():
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise DlmfError(f"{name} must be a number above 0, not {value!r}")
        if not isinstance(epsilon, int | float) or not 0 <= epsilon < math.inf:
            raise DlmfError(f"epsilon must be a number of at least 0, not {epsilon!r}")
        self.names, self.out_dim = list(dims), out_dim
        self.cost, self.epsilon, self.relative_gamma = cost, epsilon, relative_gamma
        self.register_buffer("support_vectors", torch.zeros(0, sum(dims.values())))
        self.register_buffer("coefficients", torch.zeros(0, out_dim))
        self.register_buffer("intercepts", torch.zeros(out_dim))
        self.register_buffer("gamma", torch.ones(()))

    def _points(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([masked_mean(features[name], masks[name]) for name in self.names], 1)

    def shorten(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return masked_mean(steps, mask).unsqueeze(1), mask.any(1, keepdim=True)

    def bytes_to_fit(self, samples: int) -> int:
        """The kernel matrix, and a copy of the part that one machine sees."""
        return 16 * samples**2 if samples <= MAX_SAMPLES_FOR_A_MATRIX else 0

    def fit(
        self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor], targets: Tensor, classify: bool
    ) -> None:
        from sklearn.svm import SVR

        if len(targets) > MAX_SAMPLES:
            raise DlmfError(f"the SVM takes up to {MAX_SAMPLES:,} training samples, not {len(targets):,}")
        labelled = ~targets.isnan().all(1)
        points = self._points(features, masks)[labelled].cpu().double()
        labels = targets[labelled].cpu().double().numpy()
        gamma = self.relative_gamma / (points.shape[1] * points.numpy().var() or 1)
        samples = _Samples(points, gamma)
        if classify:
            coefficients, intercepts = self._fit_logits(samples, labels[:, 0].astype(int))
        else:
            coefficients, intercepts = samples.fit(SVR(C=self.cost, epsilon=self.epsilon), labels)
        support = coefficients.any(1)
        self.support_vectors = self.gamma.new_tensor(points.numpy()[support])
        self.coefficients = self.gamma.new_tensor(coefficients[support])
        self.intercepts = self.gamma.new_tensor(intercepts)
        self.gamma = self.gamma.new_tensor(gamma)

    def _fit_logits(self, samples: _Samples, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.linear_model import LogisticRegression
        from sklearn.svm import SVC

        machine = SVC(C=self.cost)
        sides = np.where(classes[:, None] == np.arange(self.out_dim), 1.0, -1.0)
        # Dealt out in order of class, so that each fold has its share of each.
        folds = np.argsort(np.argsort(classes, kind="stable")) % CALIBRATION_FOLDS
        scores = np.empty(sides.shape)
        for fold in range(CALIBRATION_FOLDS):
            held = folds == fold
            duals, offsets = map(torch.tensor, samples.fit(machine, np.where(held[:, None], np.nan, sides)))
            points, rows = samples.points, torch.from_numpy(held)
            scores[held] = _expand(points[rows], points[~rows], duals[~rows], offsets, samples.gamma).numpy()

        calibration = LogisticRegression(max_iter=1000).fit(scores, classes)
        weights, bias = calibration.coef_.T, calibration.intercept_
        if self.out_dim == 2:
            weights, bias = weights * [-0.5, 0.5], bias * [-0.5, 0.5]
        coefficients, intercepts = samples.fit(machine, sides)
        # The task adds the log of the class frequencies back.
        prior = np.log(np.bincount(classes) / len(classes))
        return coefficients @ weights, intercepts @ weights + bias - prior

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        points = self._points(features, masks)
        return Output(_expand(points, self.support_vectors, self.coefficients, self.intercepts, self.gamma))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Make room for as many support vectors as the state has."""
        if (vectors := state_dict.get(f"{prefix}support_vectors")) is not None:
            self.support_vectors = self.gamma.new_zeros(len(vectors), self.support_vectors.shape[1])
            self.coefficients = self.gamma.new_zeros(len(vectors), self.out_dim)
        super()._load_from_state_dict(state_dict, prefix, *args)


def _expand(
    points: Tensor, vectors: Tensor, coefficients: Tensor, intercepts: Tensor, gamma: Tensor | float
) -> Tensor:
    """Σ_i c_i exp(−γ ‖x − x_i‖²) + b, a chunk of the x_i at a time, to keep memory linear in the samples."""
    total = intercepts.expand(points.shape[0], -1)
    for chunk, weights in zip(
        vectors.split(VECTORS_PER_CHUNK), coefficients.split(VECTORS_PER_CHUNK), strict=True
    ):
        total = total + _kernel(points, chunk, gamma) @ weights
    return total
