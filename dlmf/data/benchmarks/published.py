"""The published 20-step arrays of MOSI, POM, YouTube and ICT-MMMO, downloaded or from a user's folder."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from dlmf.data.benchmarks import pom_text
from dlmf.data.benchmarks.download import Downloader
from dlmf.data.benchmarks.mosi_segments import describe_mosi_rows
from dlmf.data.dataset import SPLITS, USUAL_MODALITIES, MultimodalDataset
from dlmf.data.hdf5 import open_hdf5
from dlmf.data.naming import choose_modalities
from dlmf.data.readers.arrays import Table, dataset_from_tables
from dlmf.data.readers.columns import as_features
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

PUBLISHED_DATASETS = ("mosi", "pom", "youtube", "mmmo")
MOSI_TRANSCRIPTS = "data/transcripts.csv"
_MOSI_COLUMNS = {"text": slice(0, 300), "audio": slice(300, 305), "video": slice(305, 325)}
_MOSI_WIDTH = 325

# From a file's path in its repository to where it is on this machine.
Locate = Callable[[str], Path]


def _path(name: str, content: str, split: str) -> str:
    """Where a split's modality, or its labels "y", is in the repository."""
    if name == "mosi":
        return f"data/{'y' if content == 'y' else 'X'}_{split}.h5"
    return f"new_data/{name}/{content}_{split}{'_emb' if content == 'text' else ''}.h5"


def download_published(
    name: str, modalities: Sequence[str] | None, downloader: Downloader
) -> MultimodalDataset:
    chosen = choose_modalities(USUAL_MODALITIES, modalities)
    tables = _read_tables(name, chosen, SPLITS, downloader.fetch, rebuild_text=name == "pom")
    if name == "mosi":
        _name_mosi_rows(tables, downloader.fetch(MOSI_TRANSCRIPTS))
    return dataset_from_tables(tables)


def read_published_folder(
    name: str, folder: Path, modalities: Sequence[str] | None
) -> MultimodalDataset | None:
    """Read a user's own copies, at their repository paths or side by side. None if the folder has none."""

    def locate(path: str) -> Path:
        file = Path(path).name
        places = [folder / path, folder / name / file, folder / file]
        return next((place for place in places if place.exists()), places[-1])

    def missing(*paths: str) -> list[str]:
        return [Path(path).name for path in paths if not locate(path).exists()]

    name = "mosi" if any((folder / f"X_{split}.h5").exists() for split in SPLITS) else name
    contents = ("y", *USUAL_MODALITIES)
    splits = [split for split in SPLITS if any(not missing(_path(name, key, split)) for key in contents)]
    if not splits:
        return None
    lacking = {key: missing(*(_path(name, key, split) for split in splits)) for key in contents}
    rebuild_text = name == "pom" and bool(lacking["text"])
    if rebuild_text:
        tokens = (pom_text.TOKENS.format(split=split) for split in splits)
        lacking["text"] = missing(pom_text.VECTORS, pom_text.VOCABULARY, *tokens) + lacking["audio"]
    chosen = choose_modalities(USUAL_MODALITIES, modalities)
    if modalities is None:
        # A modality with none of its files was not wanted; with only some, a download may have failed.
        chosen = [key for key in chosen if len(lacking[key]) < len(splits)] or chosen
    for key in ("y", *chosen):
        if lacking[key]:
            complete = ",".join(other for other in USUAL_MODALITIES if not lacking[other])
            hint = f"; dataset.modalities=[{complete}] does without" if complete and key != "y" else ""
            raise DlmfError(f"{folder} lacks {', '.join(lacking[key])}{hint}")
    if modalities is None:
        for key in (key for key in USUAL_MODALITIES if key not in chosen):
            log.warning("Going on without %s: %s lacks %s", key, folder, ", ".join(lacking[key]))
    tables = _read_tables(name, chosen, splits, locate, rebuild_text)
    if name == "mosi" and missing(MOSI_TRANSCRIPTS):
        log.info("%s has no transcripts.csv, so the segments have no video ids or transcripts", folder)
    elif name == "mosi":
        _name_mosi_rows(tables, locate(MOSI_TRANSCRIPTS))
    return dataset_from_tables(tables)


def _read_tables(
    name: str, modalities: Sequence[str], splits: Sequence[str], locate: Locate, rebuild_text: bool
) -> dict[str, Table]:
    def features(modality: str, split: str) -> NDArray[np.float32]:
        path = locate(_path(name, modality, split))
        return _read_array(path, lambda stored: as_features(stored, str(path)))

    tables: dict[str, Table] = {}
    for split in splits:
        tables[split] = {"labels": _read_array(locate(_path(name, "y", split)), np.asarray)}
        if name == "mosi":
            joined = features("text", split)
            if joined.shape[2] != _MOSI_WIDTH:
                raise DlmfError(
                    f"X_{split}.h5 has {joined.shape[2]} features a step; MOSI's has {_MOSI_WIDTH}"
                )
            tables[split] |= {key: joined[:, :, _MOSI_COLUMNS[key]].copy() for key in modalities}
        else:
            tables[split] |= {
                key: features(key, split) for key in modalities if key != "text" or not rebuild_text
            }
    if rebuild_text and "text" in modalities:
        text = pom_text.rebuild_text(
            locate(pom_text.VECTORS),
            locate(pom_text.VOCABULARY),
            {split: locate(pom_text.TOKENS.format(split=split)) for split in splits},
            {split: features("audio", split) for split in splits},
        )
        log.info("POM's text is rebuilt from transcripts, as the mean GloVe vector of each sentence")
        for split in splits:
            tables[split]["text"] = text[split]
    return tables


def _read_array(path: Path, read: Callable[[h5py.Dataset], NDArray[Any]]) -> NDArray[Any]:
    with open_hdf5(path) as file:
        entries = list(file.values())
        if len(entries) != 1 or not isinstance(entries[0], h5py.Dataset):
            raise DlmfError(f"{path} must hold one array, as the published file does, but has {list(file)}")
        return read(entries[0])


def _name_mosi_rows(tables: dict[str, Table], transcripts: Path) -> None:
    described = describe_mosi_rows(transcripts)
    for split, table in tables.items():
        count = len(described[split]["ids"]) if split in described else 0
        if count != len(table["labels"]):
            raise DlmfError(
                f"sample counts differ: {transcripts} has {count} {split} segments "
                f"and y_{split}.h5 has {len(table['labels'])}"
            )
        table |= described[split]
