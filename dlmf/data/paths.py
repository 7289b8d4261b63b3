"""Finds out what is at `dataset.path`, and hands it to the reader for that format."""

from pathlib import Path

from dlmf.data.benchmarks.published import PublishedArrays
from dlmf.data.benchmarks.registry import BENCHMARKS
from dlmf.data.dataset import MultimodalDataset
from dlmf.data.joining import join
from dlmf.data.naming import UNSPLIT, some
from dlmf.data.options import ReadOptions
from dlmf.data.readers.arrays import gather_tables
from dlmf.data.readers.file_names import ARRAY_FILE_SUFFIXES, by_split, find_tables
from dlmf.data.readers.folders import file_content, folder_tables, npy_content
from dlmf.data.readers.formats import SAMPLE_TABLE_SUFFIXES, SUPPORTED, files_in, require_data_file
from dlmf.data.roles import Table
from dlmf.errors import DlmfError


def sequence_files(path: Path) -> list[Path]:
    """The SDK's .csd files, if `path` is their folder."""
    if not path.is_dir():
        return []
    # The SDK's examples download features, words and labels into sibling folders.
    has_others = files_in(path, ARRAY_FILE_SUFFIXES)
    return files_in(path, [".csd"]) or ([] if has_others else files_in(path, [".csd"], "*/*"))


def read_path(name: str, path: Path, options: ReadOptions) -> MultimodalDataset:
    """Any file or folder but the SDK's. `name` is the dataset's."""
    if path.is_dir():
        published = _published_layout(name, path).read_folder(path, options)
        return published or join(_folder_tables(name, path, options), options)
    require_data_file(path)
    if path.suffix.lower() == ".csd":
        raise DlmfError(
            f"{path.name} is one sequence of several; give the folder of .csd files, {path.parent}"
        )
    if path.suffix.lower() in SAMPLE_TABLE_SUFFIXES:
        return join(folder_tables(path.parent, {UNSPLIT: path}, options), options)
    return join(gather_tables(file_content(path, options), options.modalities or ()), options)


def _published_layout(name: str, folder: Path) -> PublishedArrays:
    layouts = (benchmark.published for benchmark in BENCHMARKS.values())
    owner = next((layout for layout in layouts if layout and layout.owns(folder)), None)
    return owner or BENCHMARKS[name].published or PublishedArrays(name)


def _folder_tables(name: str, folder: Path, options: ReadOptions) -> dict[str, Table]:
    if tables := find_tables(folder, options):
        return folder_tables(folder, tables, options)
    files = files_in(folder, ARRAY_FILE_SUFFIXES)
    per_split = by_split(files)
    is_whole = "train" in per_split or len(per_split) == len(files)
    if per_split and is_whole and (len(files) > 1 or files[0].stem.isalpha()):
        return gather_tables({split: file_content(path, options) for split, path in per_split.items()})
    if len(files) == 1:
        return gather_tables(file_content(files[0], options), options.modalities or ())
    if not files and (arrays := npy_content(folder)):
        return gather_tables(arrays)
    if not (files and options.for_training) and (found := folder_tables(folder, {}, options)):
        return found
    if files:
        raise DlmfError(f"{folder} holds several data files; name one of {some((p.name for p in files), 6)}")
    raise DlmfError(f"{folder} holds no data for dataset={name}; dlmf reads {SUPPORTED}")
