"""Files of tensors and plain values, with a version. Loading one never runs code from it."""

import io
import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any, NoReturn

import torch

from dlmf.errors import DlmfError
from dlmf.files import atomic_path

_FOLDER = 0x10
CHECKPOINT_VERSION = 2
_DAMAGE = (
    pickle.UnpicklingError,
    zipfile.BadZipFile,
    zlib.error,
    RuntimeError,
    EOFError,
    LookupError,
    ValueError,
    OSError,
)


class _Content(dict[str, Any]):
    """A checkpoint's entries. Asking for one that it lacks is an error that names the file."""

    def __init__(self, path: Path, entries: dict[str, Any]) -> None:
        super().__init__(entries)
        self.path = path

    def __missing__(self, key: str) -> NoReturn:
        raise DlmfError(f"{self.path} is incomplete: it lacks the entry {key!r}")


def stamped(kind: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"kind": kind, "version": CHECKPOINT_VERSION, **content}


def save_checkpoint(path: Path, kind: str, content: dict[str, Any]) -> None:
    # Through memory, because torch's own writer hides a full disk behind an internal error.
    buffer = io.BytesIO()
    torch.save(stamped(kind, content), buffer)
    with atomic_path(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_checkpoint(path: Path, kind: str) -> dict[str, Any]:
    if not path.is_file():
        raise DlmfError(f"no checkpoint at {path}")
    try:
        # torch.load skips the archive's checksums, and would take damaged weights for sound ones.
        with zipfile.ZipFile(path) as archive:
            # It also leaves a tensor unread if damage has marked its entry as a folder.
            if archive.testzip() or any(entry.external_attr & _FOLDER for entry in archive.infolist()):
                raise zipfile.BadZipFile
        content = torch.load(path, map_location="cpu", weights_only=True)
    except _DAMAGE:
        raise DlmfError(f"{path} is damaged, or holds more than tensors and plain values") from None
    if not isinstance(content, dict) or content.get("kind") != kind:
        raise DlmfError(f"{path} is not a dlmf checkpoint of a {kind}")
    content = _Content(path, content)
    if content["version"] > CHECKPOINT_VERSION:
        raise DlmfError(f"{path} has format version {content['version']}; upgrade dlmf to open it")
    return content
