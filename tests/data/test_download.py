import os
import re
import subprocess
import sys
import time

import pytest

from dlmf.data.benchmarks.registry import SOURCES
from dlmf.data.download import Downloader
from dlmf.errors import DlmfError

CONTENT = bytes(range(256)) * 2000


@pytest.fixture
def downloader(mirror, tmp_path):
    (mirror.folder / "x.h5").write_bytes(CONTENT)
    return Downloader(tmp_path / "downloads", mirror.pin(), mirror.url + "/")


def test_a_file_is_fetched_once(downloader, mirror):
    assert downloader.fetch("x.h5").read_bytes() == CONTENT
    assert downloader.fetch("x.h5").read_bytes() == CONTENT
    assert mirror.requests["x.h5"] == 1


@pytest.mark.parametrize("fault", [503, 429, "cut", b"other bytes"])
def test_passing_faults_are_retried(downloader, mirror, fault):
    mirror.faults["x.h5"] = [fault, fault]
    assert downloader.fetch("x.h5").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("fault", "cause", "attempts"),
    [
        (404, "HTTP 404", 1),
        (500, "HTTP 500", 3),
        ("cut", "truncated", 3),
        (CONTENT[:-1], "wrong hash", 3),
        (b"\n<!DOCTYPE html><p>Sign in", "HTML page", 3),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer", 3),
    ],
    ids=["404", "500", "cut", "short", "html", "lfs"],
)
def test_a_failure_names_file_address_cause_and_place(downloader, mirror, fault, cause, attempts):
    mirror.faults["x.h5"] = [fault] * 3
    with pytest.raises(DlmfError) as error:
        downloader.fetch("x.h5")
    for part in (f"{mirror.url}/x.h5", cause, str(downloader.folder / "x.h5")):
        assert part in str(error.value)
    assert mirror.requests["x.h5"] == attempts
    assert [path for path in downloader.folder.iterdir() if path.suffix != ".lock"] == []


@pytest.mark.parametrize("credentials", ["me:secret", "token"])
def test_a_password_stays_out_of_the_message(downloader, mirror, credentials):
    mirror.faults["x.h5"] = [403]
    address = mirror.url.replace("//", f"//{credentials}@")
    masked = mirror.url.replace("//", "//***@")
    with pytest.raises(DlmfError, match=re.escape(f"from {masked}/x.h5: HTTP 403")):
        Downloader(downloader.folder, downloader.sources, address).fetch("x.h5")


def test_a_wrong_local_file_is_replaced_but_not_lost(downloader, mirror):
    downloader.folder.mkdir()
    (downloader.folder / "x.h5").write_bytes(b"<html>")
    mirror.faults["x.h5"] = [404]
    with pytest.raises(DlmfError, match="there now is an HTML page"):
        downloader.fetch("x.h5")
    assert downloader.fetch("x.h5").read_bytes() == CONTENT
    assert [path.read_bytes() for path in downloader.folder.glob("*.mismatch")] == [b"<html>"]


@pytest.mark.parametrize("spell", [str, lambda folder: folder.as_uri()])
def test_a_folder_is_a_mirror_and_is_checked_too(downloader, mirror, tmp_path, spell):
    assert Downloader(tmp_path / "a", downloader.sources, spell(mirror.folder)).fetch("x.h5").exists()
    (mirror.folder / "x.h5").write_bytes(CONTENT[:100])
    with pytest.raises(DlmfError, match="100 bytes with the wrong hash"):
        Downloader(tmp_path / "b", downloader.sources, spell(mirror.folder)).fetch("x.h5")


def test_several_processes_share_one_download(downloader, mirror):
    code = (
        "import sys; from pathlib import PosixPath; "
        "from dlmf.data.download import Downloader, Source; "
        "print(flush=True); sys.stdin.read(); "
        f"print({downloader!r}.fetch('x.h5').stat().st_size)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ}
    processes = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            assert int(process.stdout.read()) == len(CONTENT)
    assert mirror.requests["x.h5"] == 1


def test_a_killed_download_is_not_trusted_and_leaves_nothing_behind(downloader, mirror):
    mirror.faults["x.h5"] = ["stall"]
    code = "from pathlib import PosixPath; from dlmf.data.download import *; "
    code += f"{downloader!r}.fetch('x.h5')"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        while not any(path.stat().st_size for path in downloader.folder.glob(".partial-*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not (downloader.folder / "x.h5").exists()
    assert downloader.fetch("x.h5").read_bytes() == CONTENT
    assert not list(downloader.folder.glob(".partial-*"))


def test_a_folder_that_cannot_be_written_is_named(downloader):
    downloader.folder.touch()
    with pytest.raises(DlmfError, match=r"cannot save .*x\.h5.*dataset\.root"):
        downloader.fetch("x.h5")


def test_the_public_address_is_pinned_to_a_commit():
    assert SOURCES["data/y_test.h5"].address == (
        "https://raw.githubusercontent.com/pliang279/MFN/"
        "b0453fb6e21b581c796246a0c32a6551f2028c1b/data/y_test.h5"
    )
