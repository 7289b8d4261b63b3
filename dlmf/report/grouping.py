"""Which results share a table: those on the same data, on its other folds, or on other modalities of it.

A data hash differs by fold and by modality, so those are told by their settings and checked on their
samples. Where that leaves a doubt, as when a file changed between runs, they stay apart.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from dlmf.report.held_out import Fold
from dlmf.report.leaderboard import Leaderboard, Part, across_folds, is_complete
from dlmf.report.results import Result

Item = TypeVar("Item")
Board = TypeVar("Board", bound=Leaderboard)

# These say where the data is cached or fetched from, or which part of it a run took.
NOT_THE_SOURCE = ("root", "mirror", "fold", "modalities")


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> Iterable[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups.values()


def _source(fold: Fold) -> str:
    settings = {name: value for name, value in fold.dataset.items() if name not in NOT_THE_SOURCE}
    return repr(
        [
            sorted(settings.items()),
            sum(fold.record["data"]["samples"].values()),
            fold.task.name,
            fold.task.label_names,
        ]
    )


def _widths(fold: Fold) -> frozenset[tuple[str, int]]:
    return frozenset((name, width) for name, (_, width) in fold.record["data"]["shapes"].items())


def _pool_folds(parts: Sequence[Part]) -> Iterator[list[Part]]:
    for alike in _grouped(parts, lambda part: (_source(part[0]), _widths(part[0]), part[0].number is None)):
        distinct = len({fold.number for fold, _ in alike}) == len(alike)
        if distinct and any(is_complete(results, len(alike)) for results in across_folds(alike)):
            yield sorted(alike, key=lambda part: part[0].number or 0)
        else:
            yield from ([part] for part in alike)


def _nest_subsets(boards: Sequence[Board]) -> Iterator[Board]:
    """The board with the most modalities takes the others in."""

    def source(board: Leaderboard) -> Hashable:
        return _source(board.held_out.folds[0]), tuple(fold.number for fold in board.held_out.folds)

    for alike in _grouped(boards, source):
        widest, *others = sorted(alike, key=lambda board: (-len(board.shapes), list(board.shapes)))
        widths = frozenset().union(*(_widths(board.held_out.folds[0]) for board in alike))
        if (
            len({frozenset(board.shapes) for board in alike}) == len(alike)
            and len(dict(widths)) == len(widths)
            and all(widest.held_out.same_samples(other.held_out) for other in others)
        ):
            widest.subsets = list(others)
            yield widest
        else:
            yield from alike


def gather_leaderboards(results: Sequence[Result], kind: type[Board]) -> list[Board]:
    """Titles and slugs are unique."""
    by_data = _grouped(results, lambda result: (result.record["data"]["hash"], result.record["task"]["name"]))
    parts = [(Fold(next(iter(alike[0].runs.values()))), alike) for alike in by_data]
    boards = sorted(
        _nest_subsets([kind(folds) for folds in _pool_folds(parts)]), key=lambda board: board.place
    )
    titles, slugs = Counter(board.title for board in boards), Counter(board.slug for board in boards)
    for place, board in enumerate(boards, 1):
        if titles[board.title] > 1:
            board.title += f" (data {board.record['data']['hash'][:8]}, task {board.task.name})"
        if slugs[board.slug] > 1:
            board.slug += f"-{place}"
    return boards
