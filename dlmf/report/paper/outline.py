"""The sections of the paper's report: those of any report, with its claims, figures and costs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dlmf.report.document import Section
from dlmf.report.grouping import gather_leaderboards
from dlmf.report.outline import METHOD, board_sections, left_out
from dlmf.report.paper.ablations import rank_blocks, step_size_blocks
from dlmf.report.paper.board import PaperBoard
from dlmf.report.paper.claims import Finding, judge
from dlmf.report.paper.costs import cost_verdict, flop_blocks, resource_blocks
from dlmf.report.paper.verdicts import comparison_table, verdict_blocks
from dlmf.report.results import COMPARISON_FILE, Found, reading
from dlmf.runs.results import read_record

CREDIT = (
    'The paper is "Dual Low-Rank Multimodal Fusion" (Jin, Huang, Li and Zhang, Findings of EMNLP 2020). '
    'Figures marked "paper" are quoted from it; all others were measured.'
)


def _sections(board: PaperBoard, findings: Mapping[int, Finding], reference: str | None) -> Iterator[Section]:
    main, *others = board_sections(board, reference)
    if any(finding.comparisons for finding in findings.values()):
        main = replace(main, blocks=[*main.blocks, comparison_table(board, findings)])
    yield main
    if board.step_series:
        yield Section("Time-step size (Figure 5)", list(step_size_blocks(board, findings[3])), level=3)
    if board.rank_grid:
        yield Section("Ranks (Figure 6)", list(rank_blocks(board, findings[4])), level=3)
    yield from others


def _cost_sections(found: Found) -> tuple[list[Section], tuple[str, str] | None]:
    sections, verdict = [], None
    if path := found.costs.get("flops.json"):
        with reading(path):
            record = read_record(path)
            sections.append(Section("FLOPs (Table 3)", flop_blocks(record)))
            verdict = cost_verdict(record)
    if path := found.costs.get("resources.json"):
        with reading(path):
            sections.append(Section("Memory and time (Table 4)", resource_blocks(read_record(path))))
    return sections, verdict


def made_by_paper(found: Found) -> bool:
    """Whether `dlmf paper` made all of these."""
    folders = (result.search or run.folder for result in found.results for run in result.runs.values())
    return all(
        (folder / "cell.json").exists()
        and not any((up / COMPARISON_FILE).exists() for up in folder.resolve().parents)
        for folder in folders
    )


def paper_outline(
    found: Found, reference: str | None = None, omissions: Sequence[str] = (), rank_margin: float = 0.03
) -> list[Section]:
    """As `outline`. `rank_margin` is the share of the high ranks' score that low ranks may lose."""
    boards = gather_leaderboards(found.results, PaperBoard)
    findings = {board: judge(board, rank_margin) for board in boards}
    costs, verdict = _cost_sections(found)
    sections = []
    if verdict or any(one.comparisons for board in boards for one in findings[board].values()):
        sections.append(Section("The paper's claims", list(verdict_blocks(findings, verdict))))
    for board in boards:
        sections += _sections(board, findings[board], reference)
    return [*sections, *costs, *left_out(found, boards, omissions), Section("Method", [METHOD, CREDIT])]
