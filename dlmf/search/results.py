"""Reading a sweep's folder."""

from typing import TYPE_CHECKING, Any

from dlmf.runs.folders import Results, Run, read_record

if TYPE_CHECKING:
    import pandas as pd


class Sweep(Results):
    """Its `metrics` are means over the final seeds as `valid` and `test`, with `valid_sd` and `test_sd`."""

    @property
    def record(self) -> dict[str, Any]:
        """sweep.json: the search's settings and space, the data's hash, and the best trial."""
        return read_record(self.folder / "sweep.json")

    @property
    def best(self) -> dict[str, Any]:
        """The best trial's searched settings."""
        return self.record["best"]["parameters"]

    @property
    def runs(self) -> list[Run]:
        return [Run(self.folder / "final" / f"seed_{seed}") for seed in self.record["final_seeds"]]

    @property
    def trials(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.read_csv(self.folder / "trials.csv")
