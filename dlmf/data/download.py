"""Fetches pinned files: hash-checked, retried, written atomically, and safe from many processes at once."""

import hashlib
import logging
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from dlmf.data.benchmarks.sources import Source
from dlmf.data.readers.formats import describe_impostor
from dlmf.errors import DlmfError
from dlmf.files import atomic_path, sole_writer
from dlmf.passwords import without_secrets

log = logging.getLogger(__name__)

RETRY_WAITS_SECONDS = (1.0, 3.0)
_TIMEOUT_SECONDS = 20
_MAX_BYTES = 2**30
_BUSY_STATUSES = (408, 429)


class _FetchError(Exception):
    def __init__(self, reason: str, worth_retrying: bool) -> None:
        super().__init__(reason)
        self.worth_retrying = worth_retrying


def git_blob_hash(path: Path) -> str:
    header = f"blob {path.stat().st_size}\0".encode()
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(header)).hexdigest()


@dataclass(frozen=True)
class Downloader:
    """Keeps the files of `sources` in `folder`, at their paths, so that the folder is itself a mirror.

    Attributes:
        mirror: a URL or folder that stands in for the address, up to and including the commit.
    """

    folder: Path
    sources: Mapping[str, Source]
    mirror: str | None = None

    def fetch(self, path: str) -> Path:
        """The local copy of a pinned file, checked against its hash on every call."""
        source, target = self.sources[path], self.folder / path
        if _is_intact(target, source):
            return target
        try:
            with sole_writer(target):
                if not _is_intact(target, source):  # Another process may have fetched it meanwhile.
                    self._download(source, target)
        except OSError as error:
            raise DlmfError(f"cannot save {target}: {error}; dataset.root chooses another folder") from error
        return target

    def _download(self, source: Source, target: Path) -> None:
        address = source.address if self.mirror is None else f"{self.mirror.rstrip('/')}/{source.path}"
        log.info("Downloading %s", source.path)
        for wait in (*RETRY_WAITS_SECONDS, None):
            try:
                return _attempt(address, source, target)
            except _FetchError as error:
                if wait is None or not error.worth_retrying:
                    there = f" The file there now is {_describe_mismatch(target)}." if target.exists() else ""
                    raise DlmfError(
                        f"cannot download {target.name} from {without_secrets(address)}: {error}. "
                        f"Save it as {target.absolute()}, or set dataset.mirror or dataset.path.{there}"
                    ) from None
                time.sleep(wait)
        return None


def _is_intact(path: Path, source: Source) -> bool:
    return path.is_file() and git_blob_hash(path) == source.blob_hash


def _describe_mismatch(path: Path) -> str:
    changed = f"{path.stat().st_size:,} bytes with the wrong hash (truncated or changed)"
    return describe_impostor(path) or changed


def _attempt(address: str, source: Source, target: Path) -> None:
    remote = urlsplit(address).scheme in ("http", "https")
    with atomic_path(target) as partial:
        (_receive if remote else _copy)(address, partial)
        if not _is_intact(partial, source):
            raise _FetchError(f"got {_describe_mismatch(partial)}", worth_retrying=remote)
        if target.exists():
            # Our own writes are whole, so someone put this file here, and may want it.
            kept = target.replace(target.with_name(f"{target.name}.{git_blob_hash(target)[:8]}.mismatch"))
            log.warning("%s did not match its hash, and was moved to %s", target, kept.name)


def _copy(address: str, partial: Path) -> None:
    path = Path(unquote(urlsplit(address).path) if address.startswith("file:") else address).expanduser()
    if not path.is_file():
        raise _FetchError("no such file", worth_retrying=False)
    shutil.copyfile(path, partial)


def _receive(address: str, partial: Path) -> None:
    import requests
    from rich.progress import DownloadColumn

    from dlmf.console import progress_bar

    try:
        with requests.get(address, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            if not response.ok:
                passing = response.status_code >= 500 or response.status_code in _BUSY_STATUSES
                raise _FetchError(f"HTTP {response.status_code} {response.reason}", passing)
            length = response.headers.get("Content-Length", "")
            with partial.open("wb") as file, progress_bar(DownloadColumn()) as bar:
                task = bar.add_task(
                    address.rpartition("/")[2], total=int(length) if length.isdigit() else None
                )
                for chunk in response.iter_content(2**18):
                    bar.advance(task, file.write(chunk))
                    if file.tell() > _MAX_BYTES:
                        raise _FetchError("got over 1 GiB, more than any pinned file", worth_retrying=False)
    except requests.RequestException as error:
        reasons = {
            requests.exceptions.ChunkedEncodingError: "the download was truncated",
            requests.exceptions.SSLError: "the server's certificate was not accepted",
            requests.exceptions.ProxyError: "the proxy did not answer",
            requests.Timeout: f"no answer in {_TIMEOUT_SECONDS} s",
            requests.ConnectionError: "the connection failed",
        }
        reason = next((text for kind, text in reasons.items() if isinstance(error, kind)), None)
        raise _FetchError(reason or type(error).__name__, worth_retrying=reason is not None) from error
