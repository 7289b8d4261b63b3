"""Recordings as a dataset: a table beside a folder of clips, a folder alone, or one file."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from dlmf.data.dataset import USUAL_MODALITIES, MultimodalDataset
from dlmf.data.hdf5 import open_hdf5
from dlmf.data.joining import join
from dlmf.data.matching import ById, find_rows
from dlmf.data.naming import UNSPLIT, as_texts, modality_name, some
from dlmf.data.options import ReadOptions
from dlmf.data.paths import sequence_files
from dlmf.data.readers.clips import clip_files
from dlmf.data.readers.file_names import ARRAY_FILE_SUFFIXES, find_tables
from dlmf.data.readers.folders import folder_tables, npy_content
from dlmf.data.readers.formats import SAMPLE_TABLE_SUFFIXES, files_in
from dlmf.data.roles import Table, find_modalities, find_roles
from dlmf.data.settings import DatasetSettings, as_names
from dlmf.data.steps import NO_SAMPLE
from dlmf.errors import DlmfError, require_extra
from dlmf.media.finding import (
    CLIPS,
    Sample,
    is_recording,
    name_in,
    name_recordings,
    recording_files,
    samples_of,
)
from dlmf.media.settings import MEDIA, ExtractionRecord, MediaSettings

if TYPE_CHECKING:
    from dlmf.media.samples import RecordedSamples

log = logging.getLogger(__name__)


class RecordingReader:
    """A `reader` for `load_dataset`. It leaves other data to the usual readers.

    The dataset's `reading["media"]` then says how its features were made.

    Args:
        modalities: extract only these.
        trained: the `reading` of a trained model's data, whose features are to be made again.
        makes_text: false where a `text_encoder` will make it from the transcripts.

    Attributes:
        samples: the clips that were read, if any.
    """

    def __init__(
        self,
        device: str = "auto",
        modalities: Any = None,
        trained: Mapping[str, Any] | None = None,
        makes_text: bool = True,
    ) -> None:
        self.device, self.trained, self.makes_text = device, trained, makes_text
        self.wanted = {modality_name(name) for name in as_names(modalities) or USUAL_MODALITIES}
        self.samples: RecordedSamples | None = None

    def __call__(self, settings: DatasetSettings, options: ReadOptions) -> MultimodalDataset | None:
        media = MediaSettings.read(settings.media or {}, "dataset.media")
        path = (
            Path(str(settings.path)).expanduser() if isinstance(settings.path, str | int | PathLike) else None
        )
        if path and (found := self._find(path, options)):
            return self._extract(*found, media, Path(settings.root).expanduser() / "prepared", options)
        if media.changes:
            raise DlmfError(
                f"dataset.media.{min(media.changes)} is for recordings, and this data is not those"
            )
        if path and (record := _record_in(path)):
            if self.trained and MEDIA in self.trained:
                ExtractionRecord.read(self.trained[MEDIA], MEDIA).require_same_features(record, path)
            options.found[MEDIA] = record.model_dump()
        return None

    def _find(
        self, path: Path, options: ReadOptions
    ) -> tuple[dict[str, Table], dict[str, list[Sample]]] | None:
        """The tables for `join` and each one's clips, if `path` leads to recordings."""
        if is_recording(path) and not path.is_dir():
            return _without_table(path.parent, [path], {})
        if not path.is_dir() and not (path.suffix.lower() in SAMPLE_TABLE_SUFFIXES and path.is_file()):
            return None
        folder = path if path.is_dir() else path.parent
        is_explicit = (folder / CLIPS).is_dir() and (self.trained is None or MEDIA in self.trained)
        if not (files := recording_files(folder)) or (not is_explicit and _holds_features(folder, files)):
            return None
        paths = find_tables(folder, options) if path.is_dir() else {UNSPLIT: path}
        if not paths:
            others = folder_tables(folder, {}, options) if is_explicit else {}
            return _without_table(folder, files, others.get(UNSPLIT, {}))
        tables, recordings = folder_tables(folder, paths, options), name_recordings(folder, files)
        samples = {split: samples_of(tables[split], recordings, options) for split in paths}
        used = {sample.recording for own in samples.values() for sample in own}
        if not used and is_explicit:
            raise DlmfError(
                f"no row of {next(iter(paths.values()))} names a recording of {folder / CLIPS} "
                f"({some(recordings)}); add a column of their names"
            )
        if used and (unused := [name for name, recording in recordings.items() if recording not in used]):
            log.warning("Left out %d recording(s) that no row names: %s", len(unused), some(unused))
        return (tables, samples) if used else None

    def _extract(
        self,
        tables: dict[str, Table],
        samples: dict[str, list[Sample]],
        media: MediaSettings,
        cache: Path,
        options: ReadOptions,
    ) -> MultimodalDataset:
        """Join the tables to each wanted modality that they lack."""
        first = tables.get(UNSPLIT, {}) | tables[next(iter(samples))]
        roles = find_roles(first, options.for_part())
        if options.for_training and "labels" not in roles:
            raise DlmfError(
                "training needs labels: a labels.csv beside the recordings, with each one's name and a "
                "column called label, or the one that dataset.label_key names"
            )
        wanted, digests = self.wanted - find_modalities(first, roles, options.for_part()).keys(), {}
        if self.trained is not None:
            if MEDIA not in self.trained:
                raise DlmfError(
                    "this model was not trained on recordings, so its features cannot be made here"
                )
            record = ExtractionRecord.read(self.trained[MEDIA], MEDIA)
            media, digests = record.settings.with_changes(media.changes), record.digests
            wanted &= set(record.modalities)
        names = [name for name in USUAL_MODALITIES if name in wanted]
        if not names:
            return join(tables, options)

        require_extra("media", "av", "cv2", "transformers")
        from dlmf.media.extraction import Extractor
        from dlmf.media.samples import RecordedSamples
        from dlmf.runtime import choose_device

        extractor = Extractor(media, cache, choose_device(self.device), digests)
        self.samples = clips = RecordedSamples([s for own in samples.values() for s in own], extractor, names)
        made: Table = {n: clips.steps(n, options.store) for n in names if n != "text" or self.makes_text}
        made = {name: steps for name, steps in made.items() if steps.width or self.trained is not None}
        if "text" in names and (self.trained is not None or any(clips.transcripts)):
            made["transcripts"] = np.array(clips.transcripts, object)
        options.found[MEDIA] = clips.describe({"text" if name == "transcripts" else name for name in made})

        start = 0
        for split, own in samples.items():
            ids, rows = as_texts(sample.id for sample in own), np.arange(start, start + len(own))
            start += len(own)
            for key in roles.get("transcripts", ()) if "transcripts" in made else ():
                tables[split].pop(key, None)
            for name, values in made.items():
                tables[split][f"extracted_{name}"] = ById(ids, values.take(rows))
        columns = {**options.columns, **{name: [f"extracted_{name}"] for name in made}}
        return join(tables, replace(options, columns=columns))


def _record_in(path: Path) -> ExtractionRecord | None:
    """That of a file which `dlmf extract` wrote."""
    if not (path.is_file() and h5py.is_hdf5(path)):
        return None
    with open_hdf5(path) as file:
        return ExtractionRecord.from_json(file.attrs[MEDIA], path) if MEDIA in file.attrs else None


def _without_table(
    folder: Path, files: list[Path], table: Table
) -> tuple[dict[str, Table], dict[str, list[Sample]]]:
    recordings = name_recordings(folder, files)
    samples = [Sample.whole(name, recording) for name, recording in recordings.items()]
    return {UNSPLIT: table | {"ids": as_texts(recordings)}}, {UNSPLIT: samples}


def _holds_features(folder: Path, recordings: list[Path]) -> bool:
    if files_in(folder, ARRAY_FILE_SUFFIXES) or npy_content(folder) or sequence_files(folder):
        return True
    names = np.unique([name_in(folder, path) for path in recordings])
    folders = filter(
        None, (clip_files(path) for path in folder.glob("[!.]*") if path.is_dir() and path.name != "outputs")
    )
    return any((find_rows(names, np.unique(clips.ids)) != NO_SAMPLE).any() for clips in folders)
