"""A file that dlmf downloads, pinned to a commit and to its content."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

MFN = "pliang279/MFN", "b0453fb6e21b581c796246a0c32a6551f2028c1b"
SDK = "CMU-MultiComp-Lab/CMU-MultimodalSDK", "4f2eadcd7e7b9e20e83b868cdad385b41830285c"
SDK_DATASETS = "mmsdk/mmdatasdk/dataset/standard_datasets"

# From a file's path in its repository to where it is on this machine.
Locate = Callable[[str], Path]


@dataclass(frozen=True)
class Source:
    """A file in a public git repository. `blob_hash` is what `git hash-object` prints for it."""

    repository: str
    commit: str
    path: str
    blob_hash: str

    @property
    def address(self) -> str:
        return f"https://raw.githubusercontent.com/{self.repository}/{self.commit}/{self.path}"


def pin(repository: str, commit: str, hashes: Mapping[str, str]) -> dict[str, Source]:
    """By path within the repository, which is also the path within a mirror."""
    return {path: Source(repository, commit, path, blob_hash) for path, blob_hash in hashes.items()}
