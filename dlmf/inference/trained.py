"""`dlmf.load`: a checkpoint as an object that predicts, explains and exports."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dlmf.data.batches import FILLER, MAX_EVALUATION_SAMPLES, in_row_order, unit_table
from dlmf.data.dataset import Split
from dlmf.data.loading import DATASETS, load_dataset
from dlmf.data.settings import DatasetSettings
from dlmf.errors import DlmfError, no_such_setting, require_positive_integers
from dlmf.inference.ensemble import combine
from dlmf.inference.explanation import Explanation
from dlmf.inference.occlusion import choose_rows, explain_sample, words_of
from dlmf.inference.own_splits import Samples, sort_into_splits
from dlmf.inference.reading import read_dataset, with_absent_modalities
from dlmf.media.reading import RecordingReader
from dlmf.pretrained.context import spoken_order
from dlmf.pretrained.settings import TEXT
from dlmf.pretrained.text import TextEncoder
from dlmf.pretrained.text_features import with_text
from dlmf.runs.predictions import prediction_columns
from dlmf.runs.predictor import Predictor
from dlmf.runtime import choose_device, reproducible_torch

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


class TrainedModel:
    """A model or an ensemble with its preprocessing. Make one with `dlmf.load`."""

    def __init__(
        self,
        predictor: Predictor,
        threads: int = 1,
        text_model: str | None = None,
        folder: Path | None = None,
    ) -> None:
        require_positive_integers(threads=threads)
        self.predictor, self.threads, self.text_model, self.folder = predictor, threads, text_model, folder

    def __repr__(self) -> str:
        names = [config.get("name") for config in self.predictor.model_configs]
        members = ", ".join(f"{names.count(name)} × {name}" for name in dict.fromkeys(names))
        return f"TrainedModel({members}; dims={self.dims}, task={self.predictor.task.name!r})"

    @property
    def dims(self) -> dict[str, int]:
        """The feature width of each modality."""
        return self.predictor.standardiser.dims

    @cached_property
    def encoder(self) -> TextEncoder | None:
        description = self.predictor.text_encoder
        return TextEncoder.restore(description, self.text_model) if description else None

    def predict(self, data: Any, **options: Any) -> "pd.DataFrame":
        """The table that `dlmf predict` writes, with a row per sample. `options` are those of `read`."""
        import pandas as pd

        samples = self.read(data, **options)
        outputs = {name: self.member_outputs(split) for name, split in samples.splits.items()}
        return pd.DataFrame(self.table(samples, outputs))

    def table(self, samples: Samples, outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The columns of `predict`, with rows in the data's own order, from each split's `member_outputs`."""
        tables = [
            prediction_columns(self.predictor.task, name, split, outputs[name], probabilities=True)
            for name, split in samples.splits.items()
        ]
        if len(tables) == 1:
            return tables[0]
        return {key: np.concatenate([table[key] for table in tables])[samples.order] for key in tables[0]}

    def explain(self, data: Any, samples: int | Sequence[str] = 4, **options: Any) -> list[Explanation]:
        """Explain the samples with these ids, or this many from the start of the test split."""
        return self.explain_splits(self.read(data, **options), samples)

    def export(self, path: str | PathLike[str], masks: bool = False) -> Path:
        """Save an ONNX graph from raw features to predictions, which with `masks` also takes those."""
        from dlmf.inference.export import export_onnx

        with reproducible_torch(self.threads):
            export_onnx(self.predictor, self.encoder, Path(path).expanduser(), masks)
        return Path(path).expanduser()

    def read(
        self,
        data: Any,
        dataset: str = "custom",
        split: str | None = None,
        modalities: Sequence[str] | None = None,
        make_splits: bool = False,
        **options: Any,
    ) -> Samples:
        """The samples of `data`, checked against the model.

        Those that the run has seen are in the split that they had there. Others without a split are "test".

        Args:
            data: a dataset's name, a path, or data in memory such as {"text": t, "audio": a}.
            dataset: the named dataset whose conventions a path or arrays follow.
            split: read only this one.
            modalities: use only these, and count the model's others as missing.
            make_splits, options: as for `load_dataset`.
        """
        if unknown := options.keys() - (known := DatasetSettings.model_fields.keys()):
            raise DlmfError(no_such_setting(min(unknown), [*known, "dataset", "split"]))
        if isinstance(data, str) and data in DATASETS:
            dataset, data = data, None
        trained = self.predictor
        reader = RecordingReader(
            str(trained.device), modalities, trained.reading or {}, not trained.text_encoder
        )
        load = partial(load_dataset, dataset, data, make_splits=make_splits or None, reader=reader, **options)
        given = read_dataset(self.predictor, load, modalities)
        splits, order, _ = sort_into_splits(given, self.predictor, self.folder, split)
        return Samples(
            {name: with_absent_modalities(part, self.predictor, modalities) for name, part in splits.items()},
            order,
            reader.samples,
        )

    def member_outputs(self, split: Split) -> np.ndarray:
        """(samples, members, out_dim) for a split from `read`."""
        with reproducible_torch(self.threads):
            if TEXT in split.features or self.encoder is None:
                return self.predictor.member_outputs(split)
            # Token features are far larger than transcripts, so only a batch's exist at a time.
            table = unit_table(split, self.predictor.layout)
            if self.encoder.settings.context:
                if split.groups is None or split.positions is None:
                    log.warning("The data lacks groups or positions, so its text is read without context")
                table = spoken_order(split) if table.ndim == 1 else table
            size = max(1, MAX_EVALUATION_SAMPLES // table[0].size)
            batches = [rows[rows != FILLER] for rows in np.split(table, range(size, len(table), size))]
            outputs = [self.predictor.member_outputs(self._encoded(split, rows)) for rows in batches]
        return in_row_order(batches, np.concatenate(outputs))

    def explain_splits(self, given: Samples, samples: int | Sequence[str]) -> list[Explanation]:
        explanations, splits = [], given.splits
        with reproducible_torch(self.threads):
            for name, row in choose_rows(splits, samples):
                split, rows = splits[name], np.array([row])
                if self.predictor.layout.by_group and split.groups is not None:
                    rows = np.flatnonzero(split.groups == split.groups[row])
                words = words_of(split, row)
                if encoder := self.encoder or (given.recorded and given.recorded.token_encoder):
                    words = None if split.transcripts is None else encoder.words(split.transcripts[row])
                context, place = self._encoded(split, rows), rows.tolist().index(row)
                explanation = explain_sample(self.predictor, name, context, place, words)
                timeline = given.recorded.timeline(explanation.id, self.encoder) if given.recorded else None
                explanations.append(replace(explanation, timeline=timeline))
        return explanations

    def _encoded(self, split: Split, rows: np.ndarray) -> Split:
        if TEXT in split.features or self.encoder is None:
            return split.take(rows)
        return with_text(split, rows, self.encoder, self.predictor.device)


def load(
    checkpoint: str | PathLike[str] | Sequence[str | PathLike[str]],
    *,
    device: str = "auto",
    threads: int = 1,
    trust: Collection[str] = (),
    text_model: str | PathLike[str] | None = None,
) -> TrainedModel:
    """Open a checkpoint, or the one in a run's or a sweep's folder. A list of them is an ensemble.

        model = dlmf.load("outputs/train/…/best.ckpt")
        table = model.predict({"text": t, "audio": a})

    Args:
        threads: one gives the very digits of a run's own predictions; more are faster on large data.
        trust: the modules, beyond dlmf's and those already imported, that a checkpoint may import.
        text_model: the name or folder of the model's text encoder, if that has moved.
    """
    if not isinstance(trust, list | tuple | set):
        raise DlmfError(f"trust must be a list of modules, such as [my_fusion], not {trust!r}")
    given = checkpoint if isinstance(checkpoint, list | tuple) else [checkpoint]
    paths = [Path(str(path)).expanduser() for path in given]
    files = [path / "best.ckpt" if path.is_dir() else path for path in paths]
    predictor = combine([Predictor.load(file, trust) for file in files]).to(choose_device(device))
    moved = None if text_model is None else str(text_model)
    return TrainedModel(predictor, threads, moved, files[0].absolute().parent)
