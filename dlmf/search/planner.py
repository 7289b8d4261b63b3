"""Chooses each trial's settings, seed and pruning thresholds, from the results that it may see."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from dlmf.search.definition import Search
from dlmf.search.space import Space, grid_point

# Results that a rung needs before it prunes.
MIN_RESULTS_PER_RUNG = 3
# A rung's threshold comes from this share of its results, the latest, but from no fewer than this many.
RECENT_SHARE, MIN_RECENT = 0.25, 9
MAX_UNSEEN_PER_OTHER_LANE = 24
RUNG_COUNT = 6
# The leaders are the best third of the complete trials, within these counts.
MIN_LEADERS, MAX_LEADERS = 3, 8
# A trial is hopeless at an epoch if this share of the leaders were ahead of it then.
LEADERS_AHEAD = 0.75
# Scores before the first rung are noisy, so only a search that is this long goes by them.
LONG_SEARCH = 100
# The name under which studies store a trial's thresholds.
THRESHOLDS = "bars"


def trial_seeds(seed: int, number: int) -> tuple[int, int]:
    """The sampler's and the training's. The high bit keeps the second apart from the small final seeds."""
    of_sampler, of_training = np.random.SeedSequence([seed, number]).generate_state(2).tolist()
    return of_sampler, of_training | 2**31


def thresholds_of(trial: FrozenTrial) -> dict[int, float | None]:
    return dict(trial.user_attrs[THRESHOLDS])


def _checks(first_rung: int, max_epochs: int) -> list[int]:
    """The epochs at which a trial is held against the leaders, such as 1, 2, 3, 4, 6, 8, 12, 16."""
    epochs = sorted(factor << power for factor in (1, 3) for power in range(max_epochs.bit_length()))
    return [epoch for epoch in epochs if first_rung / 3 <= epoch < max_epochs]


class _FixedSpaceTPE(optuna.samplers.TPESampler):
    """Knows its space, and so need not infer it from every earlier trial."""

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(seed=seed)
        self.space = {name: values for name, values in space.items() if not values.single()}

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> Space:
        return self.space


class Planner:
    """Trial n is a function of the seed, n, and the results of trials 0 to `visible(n)` − 1.

    Timing therefore cannot change a study, and nor can an interruption. The sampler works on a study in
    memory, which is told results in the order of their numbers.

    Args:
        concurrency: how many trials run at once. None, for a study shared between machines, shows each trial
            whatever has finished.
    """

    def __init__(self, search: Search, concurrency: int | None) -> None:
        self.space, self.settings, self.seed = search.space, search.settings, search.base.seed
        self.concurrency, self.maximises, settings = concurrency, search.maximises, search.settings
        self.rungs = [settings.first_rung * settings.reduction**level for level in range(RUNG_COUNT)]
        self.checks = _checks(settings.first_rung, search.base.trainer.max_epochs)
        self.ranked = search.ranked
        self.complete: list[FrozenTrial] = []
        self.mirror = optuna.create_study(direction="maximize" if self.maximises else "minimize")
        self.mirrored = 0
        self.untold: set[int] = set()
        self.scores_at: dict[int, list[float]] = defaultdict(list)

    def visible(self, number: int) -> int:
        """Leaving the latest trials unseen lets the other lanes go on while one runs a long trial."""
        if self.settings.sampler != "tpe" and not self.settings.prune:
            return 0
        if self.concurrency is None:
            return number
        others = self.concurrency - 1
        return number - min(number, MAX_UNSEEN_PER_OTHER_LANE * others, max(others, number // 4))

    def propose(self, trials: Sequence[FrozenTrial]) -> FrozenTrial | None:
        """The trial that follows `trials`, or None while a result that it must see is still to come."""
        number = len(trials)
        for trial in trials[self.mirrored :]:
            self._mirror(trial.params)
        for earlier in sorted(earlier for earlier in self.untold if earlier < self.visible(number)):
            if trials[earlier].state.is_finished():
                self._tell(trials[earlier])
            elif self.concurrency is not None:
                return None
        sampler_seed, trial_seed = trial_seeds(self.seed, number)
        thresholds = self._thresholds(number) if self.settings.prune else []
        attributes = {"seed": trial_seed, THRESHOLDS: thresholds}
        return self._running(self._ask(number, sampler_seed), attributes)

    def _running(self, parameters: dict[str, Any], attributes: dict[str, Any]) -> FrozenTrial:
        return create_trial(
            state=TrialState.RUNNING, params=parameters, distributions=self.space, user_attrs=attributes
        )

    def _mirror(self, parameters: dict[str, Any] | None = None) -> None:
        """Count one more trial of the mirror, adding it unless the sampler just has."""
        if parameters is not None:
            self.mirror.add_trial(self._running(parameters, {}))
        self.untold.add(self.mirrored)
        self.mirrored += 1

    def _ask(self, number: int, seed: int) -> dict[str, Any]:
        if self.settings.sampler == "grid":
            return grid_point(self.space, number, self.seed)
        is_tpe = self.settings.sampler == "tpe"
        self.mirror.sampler = (
            _FixedSpaceTPE(self.space, seed) if is_tpe else optuna.samplers.RandomSampler(seed)
        )
        parameters = self.mirror.ask(self.space).params
        self._mirror()
        return parameters

    def _tell(self, trial: FrozenTrial) -> None:
        self.untold.remove(trial.number)
        for rung, score in trial.intermediate_values.items():
            self.scores_at[rung].append(score)
        if trial.state == TrialState.COMPLETE:
            self.complete = self.ranked([*self.complete, trial])[: 3 * MAX_LEADERS]
        # A pruned trial's best score bounds its final one, and ranks it below those that passed its rung.
        state = TrialState.FAIL if trial.state == TrialState.FAIL else TrialState.COMPLETE
        self.mirror.tell(trial.number, trial.value, state)

    def _thresholds(self, number: int) -> list[list[Any]]:
        """Pairs of an epoch and the score that the trial needs by then, if any."""
        halving = {rung: self._of_halving(rung) for rung in self.rungs}
        leading: dict[int, float | None] = dict.fromkeys(self.checks)
        if len(self.complete) >= 2 * MIN_LEADERS:
            # A few trials are let off the early tests. If one then leads, its slow start eases them for all.
            if math.isqrt(number) ** 2 == number:
                halving[self.rungs[0]] = None
            else:
                first = self.rungs[0] if number < LONG_SEARCH else 1
                leading |= {epoch: self._of_leaders(epoch) for epoch in self.checks if epoch >= first}
        strictest, pairs = max if self.maximises else min, []
        for epoch in sorted(halving | leading):
            needed = [score for score in (halving.get(epoch), leading.get(epoch)) if score is not None]
            pairs.append([epoch, strictest(needed, default=None)])
        return pairs

    def _of_halving(self, rung: int) -> float | None:
        """Successive halving: the best share of those that lately reached a rung go on.

        TPE's trials keep getting better, so a threshold from all results would let most of them pass.
        """
        scores = self.scores_at[rung]
        if len(scores) < MIN_RESULTS_PER_RUNG:
            return None
        recent = scores[-max(MIN_RECENT, int(RECENT_SHARE * len(scores))) :]
        return self._passed_by(1 / self.settings.reduction, recent)

    def _of_leaders(self, epoch: int) -> float | None:
        """Where the best trials learn late, their own early scores are poor, and so is this threshold."""
        leaders = self.complete[: max(MIN_LEADERS, len(self.complete) // 3)]
        # The first release kept a trial's scores at its rungs alone.
        found = (
            t.intermediate_values.get(epoch) if epoch < t.user_attrs["epochs"] else t.value for t in leaders
        )
        scores = [score for score in found if score is not None]
        return self._passed_by(LEADERS_AHEAD, scores) if len(scores) >= MIN_LEADERS else None

    def _passed_by(self, share: float, scores: list[float]) -> float:
        return float(np.quantile(scores, 1 - share if self.maximises else share))
