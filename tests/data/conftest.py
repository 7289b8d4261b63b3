import http.server
import subprocess
import threading
from collections import Counter, defaultdict
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from dlmf.data import download
from dlmf.data.benchmarks.sources import Source


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch, caplog):
    """Keeps the default `data` folder out of the repository, and retries from waiting."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(download, "RETRY_WAITS_SECONDS", (0, 0))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    caplog.set_level("INFO", logger="dlmf")


@pytest.fixture
def write_h5():
    def write(path, arrays, **attributes):
        path.parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(path, "a") as file:
            file.attrs.update(attributes)
            for key, values in arrays.items():
                values = np.asarray(values)
                file[key] = values.astype("S") if values.dtype.kind == "U" else values
        return path

    return write


@pytest.fixture
def mirror(tmp_path):
    """A loopback server for a folder. `faults[path]` lists how its next requests go wrong."""
    folder = tmp_path / "mirror"
    folder.mkdir()
    requests, faults = Counter(), defaultdict(list)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.lstrip("/")
            requests[path] += 1
            fault = faults[path].pop(0) if faults[path] else None
            if isinstance(fault, int) or not (folder / path).is_file():
                self.send_error(fault or 404)
                return
            content = fault if isinstance(fault, bytes) else (folder / path).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) * 3 // 4] if fault in ("cut", "stall") else content)
            if fault == "stall":
                self.rfile.read()  # Until the client has gone.

        def log_message(self, *arguments):
            pass

    def pin():
        """The folder's files as sources, hashed by git itself."""
        paths = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
        command = ["git", "hash-object", "--no-filters", *paths]
        hashes = subprocess.check_output(command, cwd=folder, text=True).split()
        return {path: Source("a/b", "0" * 40, path, blob) for path, blob in zip(paths, hashes, strict=True)}

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    yield SimpleNamespace(folder=folder, url=url, requests=requests, faults=faults, pin=pin)
    server.shutdown()
    server.server_close()
