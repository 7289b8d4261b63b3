"""What the files in a folder are, as far as their names tell: tables of samples, splits or features."""

import re
from collections.abc import Sequence
from pathlib import Path

from dlmf.data.dataset import USUAL_MODALITIES
from dlmf.data.naming import COLUMN_NAMES, UNSPLIT, modality_name, plain_name, some, split_name
from dlmf.data.options import ReadOptions
from dlmf.data.readers.arrays import table_columns
from dlmf.data.readers.formats import (
    HDF5_SUFFIXES,
    PICKLE_SUFFIXES,
    SAMPLE_TABLE_SUFFIXES,
    files_in,
)
from dlmf.data.roles import NOT_A_MODALITY, Table, find_roles
from dlmf.errors import DlmfError

ARRAY_FILE_SUFFIXES = (*PICKLE_SUFFIXES, ".npz", *HDF5_SUFFIXES)
_TABLE_NAMES = ("labels", "label", "samples", "metadata", "annotations", "table")
_FEATURE_WORDS = re.compile("feat|embed|smile|gemaps|mfcc|openface")


def split_in_name(path: Path) -> str | None:
    """The split of a file such as `val_data.pkl` or `labels_test.csv`."""
    words = plain_name(path.stem).split("_")
    return split_name(words[0]) or split_name(words[-1])


def by_split(paths: Sequence[Path]) -> dict[str, Path]:
    found = {split: path for path in paths if (split := split_in_name(path))}
    if len(named := [path.name for path in paths if split_in_name(path)]) > len(found):
        raise DlmfError(f"{paths[0].parent} has two files for one split: {some(named, 6)}")
    return found


def find_tables(folder: Path, options: ReadOptions) -> dict[str, Path]:
    """The table of samples in `folder`, under `UNSPLIT`, or one for each split. Empty if there is none."""
    tables = files_in(folder, SAMPLE_TABLE_SUFFIXES)
    paths = [path for path in tables if not names_features(path, options)]
    paths = paths or [path for path in tables if _has_labels(path, options)]
    # Beside arrays that need no table, some other CSV file may lie.
    if has_arrays := bool(files_in(folder, (*ARRAY_FILE_SUFFIXES, ".npy"))):
        paths = [
            path for path in paths if plain_name(path.stem) in _TABLE_NAMES[:3] or _has_labels(path, options)
        ]
    for name in _TABLE_NAMES:
        if named := [path for path in paths if plain_name(path.stem) == name]:
            return {UNSPLIT: named[0]}
    if per_split := by_split(paths):
        return per_split
    if len(paths) > 1 and not has_arrays:
        raise DlmfError(f"{folder} holds several tables; name one of {some((p.name for p in paths), 6)}")
    return {UNSPLIT: paths[0]} if len(paths) == 1 else {}


def _has_labels(path: Path, options: ReadOptions) -> bool:
    try:
        table = read_samples(path)
    except DlmfError:
        return False
    return "labels" in find_roles(table, options.for_part()) and "prediction" not in table


def read_samples(path: Path) -> Table:
    from dlmf.data.readers.tables import read_table

    return table_columns(read_table(path))


def clip_folders(folder: Path) -> list[tuple[str, str, Path]]:
    """The split, modality and path of each `modality/`, `split/modality/` or `modality/split/`."""

    def inside(place: Path) -> list[Path]:
        return sorted(path for path in place.glob("[!.]*") if path.is_dir())

    found = []
    for outer in inside(folder):
        name = plain_name(outer.name)
        if split := split_name(name):
            found += [(split, plain_name(inner.name), inner) for inner in inside(outer)]
        else:
            parts = [(split, name, inner) for inner in inside(outer) if (split := split_name(inner.name))]
            found += parts or [(UNSPLIT, name, outer)]
    return found


def is_wanted(name: str, options: ReadOptions) -> bool:
    return not options.modalities or modality_name(name) in {*map(modality_name, options.named)}


def is_named(name: str, options: ReadOptions) -> bool:
    return (
        modality_name(name) in {*USUAL_MODALITIES, *map(modality_name, options.named)} - COLUMN_NAMES.keys()
    )


def names_features(path: Path, options: ReadOptions) -> bool:
    name = plain_name(path.stem)
    if NOT_A_MODALITY.fullmatch(name) and name not in map(plain_name, options.modalities or ()):
        return False
    return bool(_FEATURE_WORDS.search(name)) or any(
        is_named(word, options) for word in (name, *name.split("_"))
    )


def modality_of(path: Path, paths: Sequence[Path], options: ReadOptions) -> str:
    """`mini_audio_features.pkl` holds the audio, unless another file does too."""

    def words(file: Path) -> list[str]:
        return [word for word in plain_name(file.stem).split("_") if not split_name(word)]

    def named(file: Path) -> list[str]:
        return [modality_name(word) for word in words(file) if is_named(word, options)]

    whole = "_".join(words(path))
    rivals = {"_".join(words(other)) for other in paths if named(other) == named(path)}
    return named(path)[0] if len(named(path)) == len(rivals) == 1 and not is_named(whole, options) else whole
