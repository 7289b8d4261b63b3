"""The standard assignment of videos to splits in MOSI, MOSEI and POM."""

import ast
import re
from collections.abc import Collection
from pathlib import Path

from dlmf.data.dataset import SPLITS
from dlmf.data.naming import some
from dlmf.data.readers.formats import require_data_file
from dlmf.errors import DlmfError

_MOSI_SPLIT_SIZES = (52, 10, 31)
_MOSI_FIRST_VALID, _MOSI_FIRST_TEST = "WKA5OygbEKI", "c7UH_rxdZv4"
_YOUTUBE_ID = re.compile(r"[\w-]{11}")


def mosi_folds(videos: Collection[str]) -> dict[str, str]:
    """Each video's split. MOSI's 93 sorted ids are cut 52/10/31; a subset is cut at the same ids."""
    if len(videos) == sum(_MOSI_SPLIT_SIZES):
        splits = [split for split, size in zip(SPLITS, _MOSI_SPLIT_SIZES, strict=True) for _ in range(size)]
        return dict(zip(sorted(videos), splits, strict=True))
    if strangers := [video for video in videos if not _YOUTUBE_ID.fullmatch(video)]:
        raise DlmfError(
            f"{some(strangers)} are not MOSI's videos, so its standard folds do not apply; "
            "use dataset=custom dataset.task=mosi"
        )
    return {video: SPLITS[(video >= _MOSI_FIRST_VALID) + (video >= _MOSI_FIRST_TEST)] for video in videos}


def read_fold_file(path: Path) -> dict[str, str]:
    """Each video's split, from the SDK's three list literals. The file is parsed and never run."""
    require_data_file(path)
    try:
        lists = {
            ast.unparse(node.targets[0]): node.value
            for node in ast.parse(path.read_bytes()).body
            if isinstance(node, ast.Assign)
        }
        return {
            str(video): split
            for split in SPLITS
            for video in ast.literal_eval(lists[f"standard_{split}_fold"])
        }
    except (KeyError, SyntaxError, TypeError, ValueError) as error:
        raise DlmfError(
            f"{path} must set standard_train_fold, standard_valid_fold and standard_test_fold to plain lists"
        ) from error
