import shutil

import numpy as np
import pytest
import torch

import dlmf
from dlmf.errors import DlmfError


@pytest.fixture(scope="module")
def unsplit(arrays):
    data = arrays(60)
    return data | {"labels": data["text"].mean((1, 2))}


@pytest.fixture(scope="module", params=[{}, {"split_seed": 3}, {"fold": 2}], ids=str)
def run(request, unsplit, tmp_path_factory):
    run = dlmf.train(
        unsplit, folder=tmp_path_factory.mktemp("run"), model="df", max_epochs=1, **request.param
    )
    return run, run.predictions.query("split == 'test'").id.astype(str).tolist(), request.param


def without_record(checkpoint, target):
    content = torch.load(checkpoint)
    del content["split_records"]
    torch.save(content | {"version": 1}, target)
    return target


def test_the_training_file_gives_the_runs_own_test_samples(run, unsplit):
    run, tested, _ = run
    for checkpoint in (run.folder, [run.folder, run.checkpoint]):
        model = dlmf.load(checkpoint)
        assert model.predict(unsplit, split="test").id.tolist() == tested
    table = model.predict(unsplit)
    assert table.id.tolist() == list(map(str, range(60)))
    assert table.query("split == 'test'").id.tolist() == tested


def test_seen_samples_are_recognised_among_new_ones(run, unsplit, arrays):
    run, tested, _ = run
    mixed = {name: np.concatenate([new, unsplit[name]]) for name, new in arrays(5, seed=9).items()}
    found = dlmf.load(run.folder).predict(mixed, split="test").id.astype(int)
    assert found.tolist() == [*range(5), *(int(name) + 5 for name in tested)]


def test_a_checkpoint_without_a_record(run, unsplit, arrays, tmp_path):
    run, tested, settings = run
    folder = shutil.copytree(run.folder, tmp_path / "run")
    model = dlmf.load(without_record(run.checkpoint, folder / "best.ckpt"))
    assert model.predict(unsplit, split="test").id.tolist() == tested
    assert len(model.predict(arrays(60, seed=9), split="test")) == 60

    lone = dlmf.load(without_record(run.checkpoint, tmp_path / "lone.ckpt"))
    if "split_seed" in settings:
        with pytest.raises(DlmfError, match="does not say which samples"):
            lone.predict(unsplit, split="test")
        assert lone.predict(unsplit, split="test", make_splits=True, **settings).id.tolist() == tested
    else:
        assert lone.predict(unsplit, split="test").id.tolist() == tested


def test_a_fold_overrides_the_files_own_splits(trained, labelled):
    run = trained("df", fold=1)
    found = dlmf.load(run.folder).predict(labelled(), split="test")
    assert found.id.tolist() == run.predictions.query("split == 'test'").id.tolist()
