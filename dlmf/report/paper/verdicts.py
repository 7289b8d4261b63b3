"""The table of claims, and the comparisons behind it."""

from collections.abc import Iterator, Mapping

from dlmf.report.comparisons import UNDECIDED
from dlmf.report.document import ABSENT, Block, Entry, Notice, Table, metric_heading, number
from dlmf.report.paper.board import PaperBoard
from dlmf.report.paper.claims import CLAIMS, Finding


def verdict_blocks(
    findings: Mapping[PaperBoard, Mapping[int, Finding]], cost_verdict: tuple[str, str] | None
) -> Iterator[Block]:
    """A row per claim and dataset that tests it. `cost_verdict` is claim 5's verdict and evidence."""
    lines = [
        (claim, board.title, "no" if board.departures else "yes", found[claim].verdict, found[claim].evidence)
        for claim in range(1, 5)
        for board, found in findings.items()
        if found[claim].comparisons
    ]
    if any(line[2] == "no" for line in lines):
        yield Notice(
            "A verdict holds for the data it names. Outside the paper's setting it neither confirms nor "
            "refutes the paper's own figures."
        )
    lines += [(5, ABSENT, ABSENT, *cost_verdict)] if cost_verdict else []
    tested = {line[0] for line in lines}
    lines += [(claim, ABSENT, ABSENT, UNDECIDED, "no runs") for claim in CLAIMS if claim not in tested]
    lines.sort(key=lambda line: line[0])
    rows: list[list[Entry | str]] = [
        [f"{claim}. {CLAIMS[claim]}", data, setting, Entry(verdict, tone=verdict), evidence]
        for claim, data, setting, verdict, evidence in lines
    ]
    columns = ("claim", "data", "paper_setting", "verdict", "evidence")
    caption = (
        "A comparison counts for or against a claim where its 95% interval excludes zero. A claim is "
        "supported if all its comparisons are for it, and contradicted if one is still against it once the "
        "intervals are widened for their number."
    )
    header = ["Claim", "Data", "Paper's data", "Verdict", "Comparisons"]
    yield Table("claims", caption, header, rows, [dict(zip(columns, line, strict=True)) for line in lines], 5)


def comparison_table(board: PaperBoard, findings: Mapping[int, Finding]) -> Table:
    pairs = [(claim, comparison) for claim, found in findings.items() for comparison in found.comparisons]
    rows: list[list[Entry | str]] = [
        [
            str(claim),
            comparison.first.label,
            comparison.second.label,
            metric_heading(comparison.metric),
            Entry(comparison.verdict(), tone=comparison.verdict()),
            " ".join(comparison.texts),
            number(comparison.metric, comparison.margin or None),
        ]
        for claim, comparison in pairs
    ]
    records = [
        {"claim": claim, "data": board.title, **one.record, "margin": one.margin, "verdict": one.verdict()}
        for claim, one in pairs
    ]
    header = ["Claim", "First", "Second", "Metric", "Verdict", "First − second [95%]", "Margin"]
    caption = f"{board.title}: every comparison behind the claims."
    return Table(f"{board.slug}_claims", caption, header, rows, records, text_columns=5, folded=True)
