"""Declares that the built-in models, as they now stand, give the results that they gave when last pinned.

Stored runs and sweeps then go on being resumed and pooled. With --check, it only says whether that is due.
"""

import json
import sys

from dlmf.files import write_json
from dlmf.runs.code import PINS, file_digests

if __name__ == "__main__":
    if "--check" not in sys.argv:
        write_json(PINS, file_digests())
    elif changed := json.loads(PINS.read_bytes()).items() ^ file_digests().items():
        sys.exit(f"{min(changed)[0]} has changed; if every model's results stay the same, run `make pin`")
