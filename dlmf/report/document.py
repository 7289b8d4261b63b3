"""What a report holds, whatever its format. All text here is plain, and each writer escapes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from dlmf.tasks import higher_is_better, is_percentage

# In the order of a table's rows. Other models follow, under their own names.
MODEL_NAMES = {
    "ridge": "Ridge",
    "late": "Late fusion",
    "svm": "SVM",
    "df": "DF",
    "mv_lstm": "MV-LSTM",
    "bc_lstm": "BC-LSTM",
    "mctn": "MCTN",
    "marn": "MARN",
    "mfn": "MFN",
    "mult": "MulT",
    "misa": "MISA",
    "self_mm": "Self-MM",
    "mmim": "MMIM",
    "almt": "ALMT",
    "tfn": "TFN",
    "lmf": "LMF",
    "ft_lmf": "FT-LMF",
    "dual_lmf": "Dual-LMF",
}
# In the order of a table's columns.
METRIC_NAMES = {
    "mae": "MAE",
    "corr": "Corr",
    "acc": "Acc",
    "acc_unweighted": "UA",
    "acc7": "Acc-7",
    "acc5": "Acc-5",
    "acc3": "Acc-3",
    "acc2": "Acc-2",
    "f1": "F1",
    "acc2_nonzero": "Acc-2, non-zero",
    "f1_nonzero": "F1, non-zero",
    "f1_macro": "Macro-F1",
    "f1_micro": "Micro-F1",
    "precision_micro": "Micro-P",
    "recall_micro": "Micro-R",
    "jaccard": "Jaccard",
}
ABSENT = "–"


@dataclass(frozen=True)
class Entry:
    """A table cell. `quoted` is the paper's figure, and `tone` is "best" or a verdict."""

    text: str
    quoted: str | None = None
    tone: str | None = None
    interval: str | None = None
    p_value: float | None = None

    @property
    def stands_out(self) -> bool:
        return self.tone in ("best", "supported", "contradicted")

    @property
    def notes(self) -> list[tuple[str, bool]]:
        """The small lines under the text, and whether each is quoted."""
        lines = [self.interval] if self.interval else []
        if self.p_value is not None:
            lines.append("p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}")
        return [(line, False) for line in lines] + [(f"paper: {self.quoted}", True)] * bool(self.quoted)


@dataclass(frozen=True)
class Table:
    """
    Attributes:
        name: the stem of its files.
        records: the unrounded numbers behind it, for CSV.
        text_columns: how many of the first columns hold words, and so align left.
        folded: a table of details, which the page shows on request.
    """

    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry | str]]
    records: Sequence[dict[str, Any]]
    text_columns: int = 1
    folded: bool = False

    @property
    def entries(self) -> list[list[Entry]]:
        return [[Entry(cell) if isinstance(cell, str) else cell for cell in row] for row in self.rows]


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    draw: Callable[[Figure], None]
    inches: tuple[float, float] = (6.4, 3.8)


@dataclass(frozen=True)
class Notice:
    """A paragraph that changes how the figures near it should be read."""

    text: str


Block = str | Notice | Table | Plot


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    level: int = 2


def one_line(text: str) -> str:
    """Line breaks, control characters and undecodable bytes in a name become spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def listing(names: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric)


def metric_heading(metric: str) -> str:
    return f"{metric_name(metric)} {'↑' if higher_is_better(metric) else '↓'}"


def number(metric: str, value: float | None, sign: str = "z", scale: float = 1) -> str:
    """One decimal for a percentage, else three. An MAE whose `scale` is far from 1 gets three digits."""
    if value is None:
        return ABSENT
    style = ".1f" if is_percentage(metric) else ".3f"
    if metric == "mae" and not 0.05 <= scale < 1000:
        style = ".3g"
    return f"{value:{sign}{style}}".replace("-", "−")


def interval_text(metric: str, ends: tuple[float, float], sign: str = "z", scale: float = 1) -> str:
    return f"[{number(metric, ends[0], sign, scale)}, {number(metric, ends[1], sign, scale)}]"


def mean_and_sd(metric: str, mean: float | None, sd: float | None) -> str:
    parts = [mean] if sd is None else [mean, sd]
    return " ± ".join(number(metric, part, scale=mean or 1) for part in parts)
