"""A cell is one piece of work with a folder of its own, which is kept for as long as it is current."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlmf.files import write_json
from dlmf.runs.identity import digest
from dlmf.runs.results import read_record

log = logging.getLogger(__name__)

MARKER, MARKER_VERSION = "cell.json", 1
# Reports skip hidden folders.
STALE = ".stale"


@dataclass(frozen=True)
class Cell:
    """
    Attributes:
        name: its folder, from `root`.
        identity: all that decides its result, its size aside, as plain values.
        trials, seeds: a search's size. It can go on to more trials, and to any number of seeds.
        last_file: the file whose presence shows that it is finished.
    """

    root: Path
    name: str
    identity: dict[str, Any]
    last_file: str = "metrics.json"
    trials: int = 0
    seeds: int = 0

    @property
    def folder(self) -> Path:
        return self.root / self.name

    @property
    def _marker(self) -> dict[str, Any]:
        # The first release put its own number in the key, and cells that it finished still count.
        key = digest([self.identity, "0.1.0"], 12)
        return {"version": MARKER_VERSION, "key": key, "trials": self.trials, "seeds": self.seeds}

    def _stored_marker(self) -> dict[str, Any] | None:
        return read_record(self.folder / MARKER) if (self.folder / MARKER).exists() else None

    def _shelf(self, marker: dict[str, Any]) -> Path:
        return self.root / STALE / f"{self.name}-{marker['key']}-{marker['trials']}x{marker['seeds']}"

    @property
    def finished(self) -> bool:
        place = self.folder if self._stored_marker() == self._marker else self._shelf(self._marker)
        return (place / self.last_file).exists()

    def _can_continue(self, stored: dict[str, Any]) -> bool:
        return stored["key"] == self._marker["key"] and stored["trials"] <= self.trials

    @property
    def trials_left(self) -> int:
        stored = self._stored_marker()
        if stored and self._can_continue(stored) and (self.folder / self.last_file).exists():
            return self.trials - stored["trials"]
        return self.trials

    def claim(self) -> None:
        """Make the folder this cell's. Other results there are set aside, and come back if wanted again."""
        stored, wanted = self._stored_marker(), self._marker
        if stored == wanted:
            return
        shelf = self._shelf(wanted)
        if stored and self._can_continue(stored) and not shelf.exists():
            (self.folder / self.last_file).unlink(missing_ok=True)
        elif stored:
            self._shelf(stored).parent.mkdir(parents=True, exist_ok=True)
            self.folder.rename(self._shelf(stored))
            log.info("%s is stale, and has moved to %s", self.name, self._shelf(stored))
        if shelf.exists():
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            shelf.rename(self.folder)
        else:
            write_json(self.folder / MARKER, wanted)
