"""How much memory the process may still take. Apart from `runtime`, so that readers need not import torch."""

from pathlib import Path

import psutil


def available_memory(root: Path = Path("/")) -> int:
    """The host's free bytes, or fewer under `ulimit -d` or a control group's limit, as in Slurm or Docker."""
    room, mount = [psutil.virtual_memory().available], root / "sys/fs/cgroup"
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        # Version 2 names no controller, and version 1 has a tree for each.
        file = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)
        for folder in (Path(group), *Path(group).parents) if file else ():
            limit = Path(f"{mount}/{controllers}/{folder}/{file}")
            if limit.exists() and (text := limit.read_text().strip()).isdigit():
                room.append(int(text) - psutil.Process().memory_info().rss)
    if hasattr(psutil, "RLIMIT_DATA") and (cap := psutil.Process().rlimit(psutil.RLIMIT_DATA)[0]) > 0:
        room.append(cap - psutil.Process().memory_info().data)
    return min(room)
