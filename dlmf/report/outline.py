"""Which sections a report has, and in what order."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from dlmf.errors import DlmfError
from dlmf.report.bootstrap import RESAMPLES
from dlmf.report.document import Block, Notice, Section
from dlmf.report.grouping import gather_leaderboards
from dlmf.report.leaderboard import Leaderboard
from dlmf.report.results import Found, find_results
from dlmf.report.sections.classes import breakdown_blocks
from dlmf.report.sections.modalities import modality_blocks
from dlmf.report.sections.robustness import robustness_blocks
from dlmf.report.sections.scores import score_blocks

log = logging.getLogger(__name__)

METHOD = (
    f"Intervals come from {RESAMPLES:,} bootstrap draws of the test set, the same for all models and by "
    "whole fold, video or speaker where there are those, together with the spread between seeds. Without "
    "folds they do not cover the luck of a search, or the choice of training data. With one seed an interval "
    "covers the test set alone, and decides nothing. Where a model has several rows, the best on validation "
    "stands for it."
)


def find(runs: Sequence[Path], reference: str | None = None) -> Found:
    """All that is under the folders `runs`, if a report can be made of it."""
    found = find_results(runs)
    if not found.results and not found.costs:
        started = f", only {len(found.unfinished)} unfinished" if found.unfinished else ""
        raise DlmfError(f"no finished run or sweep under {', '.join(map(str, runs))}{started}")
    models = sorted({result.model for result in found.results})
    if reference is not None and reference not in models:
        raise DlmfError(f"no runs of reference={reference}; choose from {', '.join(models)}")
    return found


def board_sections(board: Leaderboard, reference: str | None) -> Iterator[Section]:
    """The others are compared with the model `reference`, or else Dual-LMF, or else the best."""
    chosen = board.best_on_validation(reference or "dual_lmf") or board.best_on_validation()
    yield Section(board.title, list(score_blocks(board, chosen)))
    parts = {
        "Modalities": modality_blocks(board),
        board.task.breakdown_key.replace("_", " ").capitalize(): breakdown_blocks(board, chosen),
        "Robustness": robustness_blocks(board),
    }
    for title, blocks in parts.items():
        if shown := list(blocks):
            yield Section(title, shown, level=3)


def left_out(found: Found, boards: Sequence[Leaderboard], omissions: Sequence[str]) -> list[Section]:
    sentences = [*omissions, *(f"{folder} is unfinished." for folder in found.unfinished)]
    sentences += [
        f"{label} on {part.title} has no seed that ran on every fold."
        for board in boards
        for part in (board, *board.subsets)
        for label in part.incomplete
    ]
    if not sentences:
        return []
    log.warning("Left out of the report:\n  %s", "\n  ".join(sentences))
    notices: list[Block] = [Notice(text) for text in sentences]
    return [Section("Left out", notices)]


def outline(found: Found, reference: str | None = None, omissions: Sequence[str] = ()) -> list[Section]:
    """The report on finished runs. `omissions` are sentences on work that is missing from them."""
    boards = gather_leaderboards(found.results, Leaderboard)
    sections = [section for board in boards for section in board_sections(board, reference)]
    return [*sections, *left_out(found, boards, omissions), Section("Method", [METHOD])]
