"""The SDK's lists of the videos in each standard split."""

import ast
from pathlib import Path

from dlmf.data.dataset import SPLITS
from dlmf.data.readers.formats import require_data_file
from dlmf.errors import DlmfError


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
