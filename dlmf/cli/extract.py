"""`dlmf extract`."""

import json
from typing import Any

from omegaconf import DictConfig

from dlmf.build import build_dataset
from dlmf.cli.launch import run_folder
from dlmf.config.settings import Settings
from dlmf.config.values import to_plain
from dlmf.console import results
from dlmf.data.hdf5 import write_hdf5
from dlmf.data.matching import natural_order
from dlmf.errors import DlmfError
from dlmf.files import write_csv
from dlmf.media.reading import RecordingReader
from dlmf.media.settings import MEDIA


class ExtractSettings(Settings):
    dataset: dict[str, Any]
    device: str


def run(config: DictConfig) -> None:
    settings = ExtractSettings.read(to_plain(config))
    if settings.dataset["path"] is None:
        raise DlmfError("give dataset.path=DIR: a folder of recordings, with or without a table")
    reader = RecordingReader(settings.device, settings.dataset["modalities"])
    dataset = build_dataset(settings.dataset, make_splits=None, reader=reader)
    if (clips := reader.samples) is None:
        raise DlmfError(
            f"found nothing to extract at {settings.dataset['path']}. Recordings that lie beside features "
            "are read only from a folder named clips, and only for the modalities that those lack"
        )
    # In the order that training on the recordings uses, so that the file is split as they are.
    dataset = dataset.changed(lambda split: split.take(natural_order(split.ids)))
    record, path = dataset.reading[MEDIA], run_folder() / "features.h5"
    write_hdf5(dataset, path, {MEDIA: json.dumps(record)})
    if "text" in record["modalities"]:
        made = f"model-made: {record['settings']['transcriber']}"
        rows = (
            [sample.id, text, made if row in clips.model_made else "given"]
            for row, (sample, text) in enumerate(zip(clips.samples, clips.transcripts, strict=True))
        )
        write_csv(run_folder() / "transcripts.csv", ["id", "transcript", "source"], rows)
    widths = ", ".join(f"{name} ({width})" for name, width in dataset.dims.items())
    results.print(f"{len(clips.samples):,} clips, with {widths}: {path}", soft_wrap=True)
