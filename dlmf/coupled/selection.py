"""Chooses the rank and the couplings' sigma by how well a fit predicts entries that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dlmf.coupled.api import coupled_cp, seeded_generator
from dlmf.coupled.couplings import Coupling
from dlmf.coupled.inputs import Datasets, per_dataset, read_datasets
from dlmf.coupled.result import CoupledFit
from dlmf.errors import DlmfError, require_positive_integers


@dataclass(frozen=True)
class Candidate:
    """One setting and its held-out error.

    Attributes:
        sigma: None where the couplings kept their own.
        errors: per dataset, ‖Y − model‖ / ‖Y‖ on the held-out entries.
        score: the mean over datasets of log(error²), so that no dataset counts more for its unit or its size.
        standard_error: of the difference between this score and the lowest, from the held-out entries.
    """

    rank: int | Sequence[int]
    sigma: float | None
    errors: NDArray[np.float64]
    score: float
    standard_error: float


@dataclass(frozen=True)
class Selection:
    """The chosen setting, its fit to all the entries, and every candidate."""

    rank: int | Sequence[int]
    sigma: float | None
    fit: CoupledFit
    candidates: list[Candidate]


def select_by_holdout(
    datasets: Datasets,
    ranks: Sequence[int | Sequence[int]],
    *,
    couplings: Sequence[Coupling] = (),
    sigmas: Sequence[float] | None = None,
    holdout: float = 0.1,
    repeats: int = 3,
    seed: int | None = 0,
    **options: Any,
) -> Selection:
    """Hide some entries, fit each combination of rank and sigma to the rest, and refit the best to all.

    The choice is the lowest rank whose score is within one standard error of the best, and at that rank the
    sigma with the lowest score. Noise levels that are not given are estimated without the hidden entries.

    Args:
        ranks: the candidates, each one rank for all datasets or one rank each.
        sigmas: the candidates for every coupling's sigma. By default each coupling keeps its own.
        holdout: the share of the observed entries to hide.
        repeats: how many disjoint sets of entries to hide in turn. They are fitted as one batch.
        options: passed to `coupled_cp`.
    """
    require_positive_integers(repeats=repeats)
    if not 0 < holdout <= min(0.5, 1 / repeats):
        raise DlmfError(f"holdout must be above 0 and at most {min(0.5, 1 / repeats):.2g}, not {holdout}")
    if len(ranks) == 0 or (sigmas is not None and (len(sigmas) == 0 or not couplings)):
        raise DlmfError(
            "give at least one rank to try and, to try sigmas, at least one sigma and one coupling"
        )
    if options.get("batched") or options.get("compress"):
        raise DlmfError("selection by held-out entries works on one problem, without compression")
    data, generator = read_datasets(datasets, ranks[0], False, options.get("device")), seeded_generator(seed)

    training, hidden, truths = {}, [], []
    for dataset in data:
        values = dataset.values
        if dataset.mask is not None:
            values = values.masked_fill(dataset.mask == 0, torch.nan)
        observed = (~values.isnan()).flatten().nonzero()[:, 0]
        size = int(holdout * len(observed))
        if size < 2:
            raise DlmfError(f"dataset {dataset.name} has too few entries to hide {holdout:.0%} of them")
        order = torch.randperm(len(observed), generator=generator)[: size * repeats]
        hidden.append(observed[order.to(observed.device)].view(repeats, size))
        copies = values.flatten(1).repeat(repeats, 1)
        truths.append(copies.gather(1, hidden[-1]).double())
        training[dataset.name] = copies.scatter_(1, hidden[-1], torch.nan).view(repeats, *dataset.shape)

    def with_sigma(sigma: float | None) -> Sequence[Coupling]:
        return couplings if sigma is None else [replace(coupling, sigma=sigma) for coupling in couplings]

    settings = [(rank, sigma) for rank in ranks for sigma in ([None] if sigmas is None else sigmas)]
    squares = []  # per setting and dataset, each hidden entry's squared error over the data's mean square
    for rank, sigma in settings:
        fit = coupled_cp(
            training, rank, couplings=with_sigma(sigma), seed=seed, batched=True, warn=False, **options
        )
        predictions = [fit.reconstruct(k).flatten(1).gather(1, places) for k, places in enumerate(hidden)]
        squares.append(
            [
                ((predicted - truth).square() / (dataset.energy / dataset.count)).flatten().cpu().numpy()
                for predicted, truth, dataset in zip(predictions, truths, data, strict=True)
            ]
        )
    candidates = _score(settings, squares, floor=max(dataset.precision for dataset in data))
    lowest = min(candidate.score for candidate in candidates)
    chosen = min(
        (candidate for candidate in candidates if candidate.score - lowest <= candidate.standard_error),
        key=lambda candidate: (sum(per_dataset(candidate.rank, len(data), "rank")), candidate.score),
    )
    fit = coupled_cp(datasets, chosen.rank, couplings=with_sigma(chosen.sigma), seed=seed, **options)
    return Selection(chosen.rank, chosen.sigma, fit, candidates)


def _score(
    settings: Sequence[tuple[Any, float | None]], squares: list[list[NDArray[np.float64]]], floor: float
) -> list[Candidate]:
    means = np.array([[entries.mean() for entries in setting] for setting in squares])
    scores = np.log(means + floor).mean(1)
    best = int(scores.argmin())
    candidates = []
    for number, (rank, sigma) in enumerate(settings):
        # The same entries are hidden from every setting, so their differences are compared in pairs.
        variances = [
            np.var(own / (means[number, k] + floor) - rival / (means[best, k] + floor)) / len(own)
            for k, (own, rival) in enumerate(zip(squares[number], squares[best], strict=True))
        ]
        spread = float(np.sqrt(sum(variances)) / len(variances))
        candidates.append(Candidate(rank, sigma, np.sqrt(means[number]), float(scores[number]), spread))
    return candidates
