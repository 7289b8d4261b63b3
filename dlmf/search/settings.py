"""The `search` settings, checked."""

from dataclasses import dataclass
from typing import Any

from dlmf.errors import DlmfError, require_positive_integers

SAMPLERS = ("tpe", "random", "grid")
MAX_TRIALS = 100_000


@dataclass(frozen=True)
class SearchSettings:
    """See conf/search/_search.yaml."""

    trials: int
    sampler: str
    prune: bool
    first_rung: int
    reduction: int
    final_seeds: int
    concurrency: int | None
    storage: str | None
    study: str | None
    worker: int
    space: dict[str, Any]

    def __post_init__(self) -> None:
        counts = ["trials", "first_rung", "reduction", "final_seeds"]
        counts += [] if self.concurrency is None else ["concurrency"]
        require_positive_integers(**{f"search.{name}": getattr(self, name) for name in counts})
        if self.trials > MAX_TRIALS:
            raise DlmfError(f"search.trials is {self.trials:,}, past the limit of {MAX_TRIALS:,}")
        if self.reduction < 2:
            raise DlmfError("search.reduction must be at least 2; search.prune=false keeps every trial")
        if self.sampler not in SAMPLERS:
            raise DlmfError(f"no sampler {self.sampler!r}; choose from {', '.join(SAMPLERS)}")
        if not isinstance(self.prune, bool):
            raise DlmfError(f"search.prune must be true or false, not {self.prune!r}")
        if self.storage is not None and not str(self.storage).startswith("postgres"):
            raise DlmfError(
                "search.storage must start with postgresql://, or be null for a file in the folder"
            )

    def decisive(self) -> dict[str, Any]:
        """The settings, the space aside, that a study cannot change once it has begun."""
        return {name: getattr(self, name) for name in ("sampler", "prune", "first_rung", "reduction")}
