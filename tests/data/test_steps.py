"""Ragged storage, in memory and on disk, against the padded arrays that it stands for."""

import hashlib
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlmf.data import loading
from dlmf.data.dataset import Split
from dlmf.data.hdf5 import write_hdf5
from dlmf.data.loading import load_dataset
from dlmf.data.steps import Steps
from dlmf.data.storage import Store
from dlmf.errors import DlmfError


@given(st.integers(0, 999), st.integers(1, 9), st.floats(0, 1))
def test_steps_are_the_real_steps_of_a_padded_array(seed, length, share):
    random = np.random.default_rng(seed)
    values, mask = random.random((7, length, 2), np.float32), random.random((7, length)) < share
    rows, view = random.integers(7, size=5), Steps.from_padded(values, mask)
    for steps in (view.take(rows), Store().pack([view.take(rows[:2]), view.take(rows[2:])])):
        assert (steps.mask() == mask[rows]).all() and (steps.lengths == mask[rows].sum(1)).all()
        assert (steps.padded()[0] == (values * mask[..., None])[rows]).all()
        assert (steps[3] == values[rows[3]][mask[rows[3]]]).all()
    # Stored runs know their data by this hash.
    stored = f"x{values.shape}".encode() + mask.tobytes() + values[mask].tobytes() + b"None" * 4
    assert Split({"x": view}, None, None).fingerprint == hashlib.sha256(stored).hexdigest()


@pytest.fixture
def clips(tmp_path):
    random = np.random.default_rng(0)
    lengths = random.integers(1, 200, 600)
    audio = random.random((600, 200, 100), np.float32) * (np.arange(200)[::-1] < lengths[:, None])[..., None]
    audio[:50, -2] = 0
    np.savez(tmp_path / "clips.npz", audio=audio, clock=1.7e9 + lengths[:, None], labels=lengths.astype(str))
    return tmp_path / "clips.npz", 400 * lengths.sum()


def test_reading_holds_only_real_steps(clips):
    path, real_bytes = clips
    tracemalloc.start()
    load_dataset("custom", path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * real_bytes


def test_large_data_is_prepared_once_and_mapped(clips, tmp_path, monkeypatch):
    path, real_bytes = clips
    expected, settings = (
        load_dataset("custom", path).fingerprint,
        {"root": tmp_path / "root", "memory_gb": 0.005},
    )
    assert load_dataset("custom", path, **settings).fingerprint == expected
    with monkeypatch.context() as patch:
        patch.setattr(loading, "read_path", None)
        mapped = load_dataset("custom", path, **settings)
    assert isinstance(mapped.splits["train"].features["audio"].values, np.memmap)
    assert len(sent := pickle.dumps(mapped)) < real_bytes / 20 and pickle.loads(sent).fingerprint == expected
    np.savez(path, audio=np.arange(1.0, 31)[:, None])
    assert load_dataset("custom", path, **settings).dims == {"audio": 1}


def test_the_ragged_layout(clips, tmp_path, write_h5):
    dataset = load_dataset("custom", clips[0])
    write_hdf5(dataset, tmp_path / "x.h5")
    assert load_dataset("custom", tmp_path / "x.h5").fingerprint == dataset.fingerprint
    assert (tmp_path / "x.h5").stat().st_size < 1.05 * clips[1]
    by_hand = {"audio/values": np.zeros((5, 2)), "audio/lengths": [2, 0, 3], "labels": [1, 2, 3]}
    split = load_dataset("custom", write_h5(tmp_path / "y.h5", by_hand, version=2), make_splits=False).splits[
        "test"
    ]
    assert split.features["audio"].lengths.tolist() == [2, 0, 3]
    with pytest.raises(DlmfError, match="5 steps, but its lengths add up to 6"):
        load_dataset("custom", write_h5(tmp_path / "z.h5", by_hand | {"audio/lengths": [2, 1, 3]}, version=2))
