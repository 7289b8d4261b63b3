"""FLOPs (the paper's Table 3), and memory and time (Table 4), from the files that `dlmf paper` writes."""

from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from dlmf.report.comparisons import CONTRADICTED, SUPPORTED
from dlmf.report.document import MODEL_NAMES, Block, Entry, Notice, Plot, Table
from dlmf.report.paper import published
from dlmf.report.paper.claims import growth
from dlmf.report.paper.published import PROPOSED


def cost_verdict(record: Mapping[str, Any]) -> tuple[str, str]:
    """Claim 5's verdict and evidence. Counts are exact, so it is never undecided."""
    found = {model: growth(record["flops"][model]) for model in PROPOSED}
    holds = all(kind == published.GROWTH[model] for model, kind in found.items())
    evidence = ", ".join(f"{MODEL_NAMES[model]} {kind}" for model, kind in found.items())
    return SUPPORTED if holds else CONTRADICTED, f"counted FLOPs: {evidence}"


def flop_blocks(record: Mapping[str, Any]) -> list[Block]:
    modalities, flops = record["modalities"], record["flops"]

    def quoted(model: str, count: int) -> int | None:
        return published.FLOPS[model] if count == len(published.MODALITIES) else None

    def entries(model: str) -> Iterator[Entry]:
        for count, value in zip(modalities, flops[model], strict=True):
            yield Entry(f"{value:,}", f"{quoted(model, count):,}" if quoted(model, count) else None)
        yield Entry(growth(flops[model]), published.GROWTH[model])

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for place, (model, values) in enumerate(flops.items()):
            axes.plot(modalities, values, marker="os^v"[place % 4], label=MODEL_NAMES[model])
        axes.set(yscale="log", xticks=modalities, xlabel="modalities", ylabel="FLOPs per sample")
        axes.yaxis.set_major_formatter(EngFormatter())
        axes.legend()

    caption = (
        "FLOPs of the fusion alone, for one sample, by number of modalities. "
        "Figures in italics are quoted from the paper's Table 3, which gives no counting rule."
    )
    header = ["Modalities", *map(str, modalities), "Growth"]
    rows: list[list[Entry | str]] = [[MODEL_NAMES[model], *entries(model)] for model in flops]
    records = [
        {"model": MODEL_NAMES[model], "modalities": count, "flops": value}
        | {"quoted_from_paper": quoted(model, count)}
        for model, values in flops.items()
        for count, value in zip(modalities, values, strict=True)
    ]
    plot = Plot("table3_growth", "Growth of FLOPs with the number of modalities.", draw)
    return [record["method"], Table("table3_flops", caption, header, rows, records), plot]


def resource_blocks(record: Mapping[str, Any]) -> list[Block]:
    rows: list[list[Entry | str]] = [
        [
            MODEL_NAMES[model],
            f"{cost['parameters']:,}",
            Entry(f"{cost['peak_megabytes']:.1f}", str(published.MEGABYTES[model])),
            Entry(
                f"{cost['epoch_seconds']:.3f} ± {cost['epoch_seconds_sd']:.3f}", str(published.SECONDS[model])
            ),
        ]
        for model, cost in record["models"].items()
    ]
    records = [
        {"model": MODEL_NAMES[model], **cost}
        | {"quoted_megabytes": published.MEGABYTES[model], "quoted_seconds": published.SECONDS[model]}
        for model, cost in record["models"].items()
    ]
    header = ["Model", "Parameters", "Peak memory (MB)", "CPU time per epoch (s)"]
    caption = "Memory and time of training. Figures in italics are quoted from the paper's Table 4."
    notice = Notice(
        "The paper's figures come from a GPU, and it does not say what it sized or timed. "
        "Compare only the order of the models."
    )
    return [record["method"], notice, Table("table4_resources", caption, header, rows, records)]
