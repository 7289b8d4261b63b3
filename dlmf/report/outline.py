"""Which sections a report has, and in what order."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dlmf.errors import DlmfError
from dlmf.report.bootstrap import RESAMPLES
from dlmf.report.claims import Finding, judge
from dlmf.report.document import Block, Notice, Section
from dlmf.report.leaderboard import Leaderboard, gather_leaderboards
from dlmf.report.results import Found, find_results, reading
from dlmf.report.sections.ablations import rank_blocks, step_size_blocks
from dlmf.report.sections.costs import cost_verdict, flop_blocks, resource_blocks
from dlmf.report.sections.robustness import robustness_blocks
from dlmf.report.sections.scores import score_blocks
from dlmf.report.sections.verdicts import comparison_table, verdict_blocks
from dlmf.runs.folders import read_record

log = logging.getLogger(__name__)

METHOD = (
    f"Intervals come from {RESAMPLES:,} bootstrap draws of the test set, the same for both models and by "
    "whole video or speaker where those are known, together with the spread between seeds. They do not cover "
    "the luck of a search, or the choice of training data. With one seed an interval covers the test set "
    "alone, and decides nothing. Where a model has several rows, the one with the lowest validation loss "
    "stands for it.",
    'The paper is "Dual Low-Rank Multimodal Fusion" (Jin, Huang, Li and Zhang, Findings of EMNLP 2020). '
    'Figures marked "paper" are quoted from it; all others were measured.',
)


def _board_sections(
    board: Leaderboard, findings: Mapping[int, Finding], reference: str | None
) -> Iterator[Section]:
    blocks = list(score_blocks(board, reference))
    if any(finding.comparisons for finding in findings.values()):
        blocks.append(comparison_table(board, findings))
    yield Section(board.title, blocks)
    if board.step_series:
        yield Section("Time-step size (Figure 5)", list(step_size_blocks(board, findings[3])), level=3)
    if board.rank_grid:
        yield Section("Ranks (Figure 6)", list(rank_blocks(board, findings[4])), level=3)
    if damaged := list(robustness_blocks(board)):
        yield Section("Robustness", damaged, level=3)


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


def gather(runs: Sequence[Path], reference: str | None) -> tuple[Found, list[Leaderboard]]:
    """All that is under the folders `runs`, if a report can be made of it."""
    found = find_results(runs)
    if not found.results and not found.costs:
        started = f", only {len(found.unfinished)} unfinished" if found.unfinished else ""
        raise DlmfError(f"no finished run or sweep under {', '.join(map(str, runs))}{started}")
    models = sorted({result.model for result in found.results})
    if reference is not None and reference not in models:
        raise DlmfError(f"no runs of reference={reference}; choose from {', '.join(models)}")
    return found, gather_leaderboards(found.results)


def outline(
    runs: Sequence[Path],
    reference: str | None = None,
    rank_margin: float = 0.03,
    omissions: Sequence[str] = (),
) -> list[Section]:
    """The report on all finished runs under the folders `runs`. conf/report.yaml describes the settings.

    `omissions` are sentences on work that is missing from the folders.
    """
    found, boards = gather(runs, reference)
    left_out = [*omissions, *(f"{folder} is unfinished." for folder in found.unfinished)]
    findings = {board: judge(board, rank_margin) for board in boards}
    costs, verdict = _cost_sections(found)
    sections = []
    if verdict or any(one.comparisons for board in boards for one in findings[board].values()):
        sections.append(Section("The paper's claims", list(verdict_blocks(findings, verdict))))
    for board in boards:
        sections += _board_sections(board, findings[board], reference)
    sections += costs
    if left_out:
        notices: list[Block] = [Notice(text) for text in left_out]
        sections.append(Section("Left out", notices))
        log.warning("Left out of the report:\n  %s", "\n  ".join(left_out))
    return [*sections, Section("Method", METHOD)]
