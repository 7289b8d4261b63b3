"""Figures quoted from "Dual Low-Rank Multimodal Fusion" (Jin et al., Findings of EMNLP 2020).

Nothing here was measured by us.
"""

from collections.abc import Mapping
from dataclasses import dataclass

PROPOSED = ("ft_lmf", "dual_lmf")
MODALITIES = ("text", "audio", "video")


@dataclass(frozen=True)
class PublishedSetting:
    """One of the paper's datasets.

    Attributes:
        samples, widths: the split sizes and the feature width per modality of the published arrays.
        claimed: the metrics on which the paper says that its models lead.
        figures: per model, in the order of `metrics`.
    """

    title: str
    table: int
    samples: tuple[int, int, int]
    widths: tuple[int, int, int]
    metrics: tuple[str, ...]
    claimed: tuple[str, ...]
    figures: Mapping[str, tuple[float | None, ...]]

    def quoted(self, model: str, metric: str) -> float | None:
        return dict(zip(self.metrics, self.figures.get(model, ()), strict=False)).get(metric)


BENCHMARKS = {
    "mosi": PublishedSetting(
        title="CMU-MOSI",
        table=1,
        samples=(1284, 229, 686),
        widths=(300, 5, 20),
        metrics=("acc2", "f1", "mae", "corr", "acc7"),
        claimed=("mae", "corr", "acc7"),
        figures={
            "svm": (50.2, 50.1, 1.864, 0.057, 17.5),
            "df": (74.2, 74.2, 1.143, 0.518, 26.8),
            "mv_lstm": (73.9, 74.0, 1.019, 0.601, 33.2),
            "bc_lstm": (73.9, 73.9, 1.079, 0.614, 28.7),
            "mctn": (79.3, 79.1, 0.909, 0.676, None),
            "marn": (77.1, 77.0, 0.968, 0.625, 34.7),
            "tfn": (73.9, 73.4, 0.970, 0.633, 32.1),
            "lmf": (76.4, 75.7, 0.912, 0.668, 32.8),
            "ft_lmf": (78.7, 78.8, 0.901, 0.693, 35.1),
            "dual_lmf": (78.4, 78.3, 0.901, 0.700, 35.8),
        },
    ),
    "pom": PublishedSetting(
        title="POM",
        table=1,
        samples=(600, 100, 203),
        widths=(300, 43, 41),
        metrics=("mae", "acc", "corr"),
        claimed=("mae", "acc", "corr"),
        figures={
            "svm": (0.887, 33.9, 0.104),
            "df": (0.869, 34.1, 0.144),
            "mv_lstm": (0.891, 34.6, 0.270),
            "bc_lstm": (0.840, 34.8, 0.278),
            "marn": (None, 39.4, None),
            "tfn": (0.886, 31.6, 0.093),
            "lmf": (0.796, 42.8, 0.396),
            "ft_lmf": (0.788, 42.1, 0.395),
            "dual_lmf": (0.777, 42.8, 0.398),
        },
    ),
    "mmmo": PublishedSetting(
        title="ICT-MMMO",
        table=2,
        samples=(220, 40, 80),
        widths=(300, 74, 36),
        metrics=("acc2", "f1"),
        claimed=("acc2", "f1"),
        figures={
            "svm": (68.8, 68.7),
            "df": (65.0, 58.7),
            "mv_lstm": (72.5, 72.3),
            "bc_lstm": (70.0, 70.1),
            "mctn": (81.3, 80.8),
            "marn": (86.3, 85.9),
            "tfn": (72.5, 72.6),
            "lmf": (83.7, 84.0),
            "ft_lmf": (85.0, 85.0),
            "dual_lmf": (87.5, 87.7),
        },
    ),
    "youtube": PublishedSetting(
        title="YouTube",
        table=2,
        samples=(173, 36, 60),
        widths=(300, 74, 36),
        metrics=("acc3", "f1"),
        claimed=("acc3", "f1"),
        figures={
            "svm": (42.4, 37.9),
            "df": (45.8, 32.0),
            "mv_lstm": (45.8, 43.3),
            "bc_lstm": (47.5, 47.3),
            "mctn": (51.7, 52.4),
            "marn": (54.2, 52.9),
            "tfn": (47.5, 41.0),
            "lmf": (49.2, 47.8),
            "ft_lmf": (52.5, 50.3),
            "dual_lmf": (55.9, 54.3),
        },
    ),
}

# Table 3: FLOPs, and growth with the number of modalities.
FLOPS = {"tfn": 130_000, "lmf": 2_600, "ft_lmf": 140_000, "dual_lmf": 18_000}
GROWTH = {"tfn": "exponential", "lmf": "linear", "ft_lmf": "exponential", "dual_lmf": "linear"}
# Table 4, on a GTX 1080 Ti.
MEGABYTES = {"tfn": 1163, "lmf": 627, "ft_lmf": 1097, "dual_lmf": 721}
SECONDS = {"tfn": 19.3, "lmf": 11.7, "ft_lmf": 17.9, "dual_lmf": 13.0}
