"""Which searches and runs each table and figure needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from dlmf.comparison.experiments import Experiment, Load
from dlmf.config.composing import compose
from dlmf.config.run import RunSettings
from dlmf.config.values import with_settings
from dlmf.data.dataset import MultimodalDataset
from dlmf.errors import DlmfError, require_positive_integers
from dlmf.recipes import network_settings
from dlmf.report.paper.published import PROPOSED
from dlmf.search.settings import SearchSettings

FUSIONS = ("tfn", "lmf", "ft_lmf", "dual_lmf")
# Tables 3 and 4 need no data.
TARGETS = {
    "table1": ("mosi", "pom"),
    "table2": ("mmmo", "youtube"),
    "table3": (),
    "table4": (),
    "figure5": ("mosi",),
    "figure6": ("mosi",),
}


@dataclass(frozen=True)
class Plan:
    """What to run, and where. conf/paper.yaml describes the settings.

    Attributes:
        shared: the `trainer` and `logger` sections of every job.
        fixed: the settings that the user gave, which are not searched.
    """

    root: Path
    targets: Sequence[str]
    models: Sequence[str]
    step_sizes: Sequence[int]
    ranks: Sequence[int]
    search: dict[str, Any]
    shared: dict[str, Any]
    fixed: Sequence[str]

    def __post_init__(self) -> None:
        require_positive_integers(trials=self.search["trials"], seeds=self.search["final_seeds"])
        SearchSettings.read(self.search, "search")
        for name in ("targets", "models", "step_sizes", "ranks"):
            if not isinstance(getattr(self, name), list | tuple) or not getattr(self, name):
                raise DlmfError(f"{name} must be a list in brackets, not {getattr(self, name)!r}")
        for step_size, rank in product(self.step_sizes, self.ranks):
            require_positive_integers(step_sizes=step_size, ranks=rank)
        if unknown := [target for target in self.targets if target not in TARGETS]:
            raise DlmfError(f"no target {unknown[0]!r}; choose from {', '.join(TARGETS)}")


def paper_sized(model: str) -> dict[str, Any]:
    """The settings of a training run with the sizes that the paper gives for its analyses."""
    return compose("train", [f"model={model}", "experiment=paper_sizes"])


def _searches(plan: Plan, section: dict[str, Any], load: Load) -> Iterator[Experiment]:
    search = SearchSettings.read(plan.search | {"fixed": list(plan.fixed)}, "search")
    for model in plan.models:
        base = RunSettings.read(compose("train", [f"model={model}"]) | plan.shared | {"dataset": section})
        yield Experiment.at(plan.root, f"{section['name']}/{base.model['name']}", base, load, search)


def _figure_settings(plan: Plan, target: str) -> Iterator[tuple[str, dict[str, int]]]:
    if target == "figure5":
        for model, size in product(PROPOSED, plan.step_sizes):
            yield model, {"model.fusion.step_size": size}
    else:
        for rank, temporal_rank in product(plan.ranks, repeat=2):
            yield "dual_lmf", {"model.fusion.rank": rank, "model.fusion.temporal_rank": temporal_rank}


def _figure_runs(plan: Plan, target: str, section: dict[str, Any], load: Load) -> Iterator[Experiment]:
    """These start from fixed settings, because settings tuned at one step size or rank would favour it."""
    bases = {model: paper_sized(model) | plan.shared | {"dataset": section} for model in PROPOSED}
    # As in `dlmf train`. Weight decay would flatten the attention that these figures are about.
    recipe = {name: value for name, value in network_settings("paper").items() if name not in plan.fixed}
    seeds = range(1, plan.search["final_seeds"] + 1)
    for (model, settings), seed in product(_figure_settings(plan, target), seeds):
        run = RunSettings.read(with_settings(bases[model], recipe | settings | {"seed": seed}))
        fusion = run.model["fusion"]
        ranks = "x".join(str(fusion[name]) for name in ("rank", "temporal_rank") if name in fusion)
        name = f"{section['name']}/figures/{model}_step{fusion['step_size']}_rank{ranks}/seed{seed}"
        yield Experiment.at(plan.root, name, run, load)


def jobs_for(
    plan: Plan, target: str, section: dict[str, Any], dataset: MultimodalDataset
) -> Iterator[Experiment]:
    """One target's jobs on one dataset, whose settings are `section`."""
    if target.startswith("table"):
        return _searches(plan, section, lambda: dataset)
    return _figure_runs(plan, target, section, lambda: dataset)
