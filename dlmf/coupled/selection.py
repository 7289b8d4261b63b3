"""Chooses the rank and the couplings' sigma by how well a fit predicts entries that it has not seen."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dlmf.coupled.api import coupled_cp
from dlmf.coupled.couplings import Coupling
from dlmf.coupled.inputs import Datasets, named_arrays, per_dataset, read_datasets, seeded_generator
from dlmf.coupled.joining import join
from dlmf.coupled.labels import Labelled
from dlmf.coupled.result import CoupledFit
from dlmf.errors import DlmfError, require_positive_integers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    """One setting and its held-out error.

    Attributes:
        sigma: None where the couplings kept their own.
        errors: per dataset, ‖Y − model‖ / ‖Y‖ on the held-out entries.
        score: the mean over datasets of log(error²), so that no dataset counts more for its unit or its size.
        standard_error: of the difference between this score and the lowest, from the held-out entries.
        degenerate: whether most of its fits were, or its fit to all the entries. It is then never chosen.
    """

    rank: int | Sequence[int]
    sigma: float | None
    errors: NDArray[np.float64]
    score: float
    standard_error: float
    degenerate: bool


@dataclass(frozen=True)
class Selection:
    """The chosen setting, its fit to all the entries, and every candidate.

    Attributes:
        at_edge: whether the rank is the highest or (unless it is 1) the lowest that was offered, so that a
            better one may lie beyond.
    """

    rank: int | Sequence[int]
    sigma: float | None
    fit: CoupledFit
    candidates: list[Candidate]
    at_edge: bool


def select_by_holdout(
    datasets: Datasets,
    ranks: Sequence[int | Sequence[int]],
    *,
    couplings: Sequence[Coupling] = (),
    sigmas: Sequence[float] | None = None,
    holdout: float = 0.1,
    repeats: int = 3,
    seed: int | None = 0,
    warn: bool = True,
    **options: Any,
) -> Selection:
    """Hide some entries, fit each combination of rank and sigma to the rest, and refit the best to all.

    Degenerate fits are set aside. The choice is the lowest rank whose score is within one standard error of
    the best, and at that rank the sigma with the lowest score. Noise levels, means and scales are estimated
    without the hidden entries.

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
    inputs, couplings = join(named_arrays(datasets), couplings)
    data, generator = read_datasets(inputs, ranks[0], False, options.get("device")), seeded_generator(seed)

    training, hidden = {}, []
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
        copies = copies.scatter_(1, hidden[-1], torch.nan).view(repeats, *dataset.shape)
        training[dataset.name] = Labelled(copies, inputs[dataset.name].axes)

    def with_sigma(sigma: float | None) -> Sequence[Coupling]:
        return couplings if sigma is None else [replace(coupling, sigma=sigma) for coupling in couplings]

    settings = [(rank, sigma) for rank in ranks for sigma in ([None] if sigmas is None else sigmas)]
    squares, degenerate = [], []
    for rank, sigma in settings:
        fit = coupled_cp(
            training, rank, couplings=with_sigma(sigma), seed=seed, batched=True, warn=False, **options
        )
        squares.append([_squared_errors(fit, k, data[k].values, places) for k, places in enumerate(hidden)])
        degenerate.append(bool(fit.degenerate.any(1).mean() > 0.5))

    sizes = [sum(per_dataset(rank, len(data), "rank")) for rank, _ in settings]
    while not all(degenerate):
        candidates = _score(settings, squares, degenerate, floor=max(dataset.precision for dataset in data))
        sound = {number: its for number, its in enumerate(candidates) if not its.degenerate}
        lowest = min(its.score for its in sound.values())
        close = [number for number, its in sound.items() if its.score - lowest <= its.standard_error]
        chosen = min(close, key=lambda number: (sizes[number], candidates[number].score))
        rank, sigma = settings[chosen]
        fit = coupled_cp(inputs, rank, couplings=with_sigma(sigma), seed=seed, warn=False, **options)
        if fit.degenerate.any():
            degenerate[chosen] = True
            continue
        highest = sizes[chosen] == max(sizes)
        at_edge = len(set(sizes)) > 1 and (highest or len(data) < sizes[chosen] == min(sizes))
        if warn:
            fit.warn_of_trouble()
        if warn and at_edge:
            log.warning(
                f"Rank {rank} is the {'highest' if highest else 'lowest'} that was offered, so a better "
                "one may lie beyond. Offer more, and compare their core consistency and split-half stability."
            )
        return Selection(rank, sigma, fit, candidates, at_edge)
    raise DlmfError("every candidate gave a degenerate fit; offer lower ranks, or ask for nonnegativity")


def _squared_errors(
    fit: CoupledFit, k: int, values: torch.Tensor, hidden: torch.Tensor
) -> NDArray[np.float64]:
    """Each hidden entry's squared error over the data's mean square, both after any centring and scaling."""
    offset, scale = (
        default if its is None else its
        for its, default in zip(fit.treatments[k].scaling, (0, 1), strict=True)
    )
    errors, truths = (
        (its / scale).expand(len(hidden), *values.shape[1:]).flatten(1).gather(1, hidden).double().square()
        for its in (fit.reconstruct(k) - values, values - offset)
    )
    return (errors / truths.mean().clamp(min=1e-300)).flatten().cpu().numpy()


def _score(
    settings: Sequence[tuple[Any, float | None]],
    squares: list[list[NDArray[np.float64]]],
    degenerate: list[bool],
    floor: float,
) -> list[Candidate]:
    means = np.array([[entries.mean() for entries in setting] for setting in squares])
    scores = np.log(means + floor).mean(1)
    best = int(np.where(degenerate, np.inf, scores).argmin())
    candidates = []
    for number, (rank, sigma) in enumerate(settings):
        # The same entries are hidden from every setting, so their differences are compared in pairs.
        variances = [
            np.var(own / (means[number, k] + floor) - rival / (means[best, k] + floor)) / len(own)
            for k, (own, rival) in enumerate(zip(squares[number], squares[best], strict=True))
        ]
        spread = float(np.sqrt(sum(variances)) / len(variances))
        candidates.append(
            Candidate(rank, sigma, np.sqrt(means[number]), float(scores[number]), spread, degenerate[number])
        )
    return candidates
