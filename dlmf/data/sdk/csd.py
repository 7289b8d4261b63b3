"""Opens the CMU Multimodal SDK's data, as .csd files or an `mmdataset`, and caches what is prepared."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlmf.data.dataset import MultimodalDataset
from dlmf.data.hdf5 import open_hdf5
from dlmf.data.naming import choose_modalities
from dlmf.data.options import ReadOptions
from dlmf.data.prepared import PreparedFile, digest, file_states
from dlmf.data.sdk.segments import Preparation, segment_keys
from dlmf.data.sdk.sequences import TimedSequence, assign_roles, video_of
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SdkReader:
    """How to prepare the SDK's sequences. conf/_dataset.yaml describes the settings."""

    name: str
    options: ReadOptions
    sequences: Mapping[str, str | None]
    align: bool
    max_steps: int | None
    standard_folds: Callable[[set[str], Path | None], dict[str, str] | None]
    root: Path

    def read_object(self, mmdataset: Any) -> MultimodalDataset:
        sequences = [
            TimedSequence(str(name), sequence.data, getattr(sequence, "metadata", None))
            for name, sequence in mmdataset.computational_sequences.items()
        ]
        dataset, notes = self._plan(sequences, None).run(self.options.store)
        _report(notes)
        return dataset

    def read_files(self, paths: Sequence[Path]) -> MultimodalDataset:
        with ExitStack() as files:
            sequences = [
                TimedSequence.from_file(path, files.enter_context(open_hdf5(path))) for path in paths
            ]
            preparation = self._plan(sequences, paths[0].parent)
            prepared = self._prepared_file(preparation)
            cached = prepared.read()
            try:
                dataset, notes = cached or preparation.run(self.options.store)
            except OSError as error:  # Caught here, or it would be blamed on the file that was opened last.
                raise DlmfError(f"a .csd file in {paths[0].parent} is damaged: {error}") from error
        _report(notes)
        return dataset if cached else prepared.write(dataset, notes)

    def _plan(self, sequences: Sequence[TimedSequence], folder: Path | None) -> Preparation:
        roles = assign_roles(sequences, self.sequences)
        labels, words = roles.pop("labels", None), roles.pop("words", None)
        if not roles:
            names = ", ".join(sequence.name for sequence in sequences)
            raise DlmfError(f"found no features, such as COVAREP, Facet or word vectors, among {names}")
        modalities = {name: roles[name] for name in choose_modalities(roles, self.options.modalities)}
        if words is None and self.align:
            if "text" not in roles:
                raise DlmfError(
                    "aligning needs a sequence of words or word vectors, and there is none; "
                    "add one, or keep each modality's own rows with dataset.align=false"
                )
            words = roles["text"]
            log.info("With no sequence of words, each row of %s is a step, pauses too", words.name)
        used = {"labels": labels, "words": words, **modalities}
        log.info("Using %s", ", ".join(f"{s.name} as {role}" for role, s in used.items() if s))
        videos = {video_of(key) for key in segment_keys(labels, list(modalities.values()))}
        return Preparation(
            modalities, labels, words, self.standard_folds(videos, folder), self.align, self.max_steps
        )

    def _prepared_file(self, preparation: Preparation) -> PreparedFile:
        roles = {"labels": preparation.labels, "words": preparation.words, **preparation.modalities}
        paths = {
            role: sequence.path.resolve() for role, sequence in roles.items() if sequence and sequence.path
        }
        state = file_states(paths.values()), preparation.folds
        file = f"{self.name}-{digest(paths, self.align, self.max_steps)[:16]}.h5"
        return PreparedFile(self.root / "prepared" / file, lambda: state, self.options.store)


def _report(notes: Sequence[str]) -> None:
    for note in notes:
        log.warning("%s", note)
