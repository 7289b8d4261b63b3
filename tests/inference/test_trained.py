import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dlmf
from dlmf.errors import DlmfError

MODELS = ["tfn", "lmf", "ft_lmf", "dual_lmf", "svm", "df", "mv_lstm", "bc_lstm", "marn", "mctn", "constant"]


@pytest.mark.parametrize("model", MODELS)
def test_predictions_equal_the_runs_own(model, trained, labelled):
    run = trained(model)
    expected = run.predictions.query("split == 'test'").reset_index(drop=True)
    found = dlmf.load(run.checkpoint).predict(labelled(), split="test")
    pd.testing.assert_frame_equal(found, expected, check_exact=True, check_dtype=False)

    # Unlabelled, shuffled, padded further, and beside a modality that the model never saw.
    order = np.random.default_rng(0).permutation(len(expected))
    data = {name: values[order] for name, values in labelled()["test"].items() if name != "labels"}
    data |= {name: np.pad(data[name], ((0, 0), (3, 1), (0, 0))) for name in ("text", "audio", "video")}
    found = dlmf.load(run.folder).predict(data | {"gaze": np.ones((len(order), 2, 2))})
    np.testing.assert_allclose(found.prediction, expected.prediction[order], atol=1e-5)
    assert found.label.isna().all()


@given(steps=st.tuples(*[st.integers(1, 12)] * 3), samples=st.integers(1, 5))
def test_a_sample_of_any_length_is_predicted_as_it_is_alone(trained, arrays, steps, samples):
    model, data = dlmf.load(trained().checkpoint), arrays(samples, steps)
    alone = model.predict({name: values[-1:] for name, values in data.items()})
    assert model.predict(data).prediction.iloc[-1] == pytest.approx(alone.prediction[0], abs=1e-5)


def test_classes_come_with_probabilities(trained, labelled):
    run = trained(kind="classes")
    table = dlmf.load(run.checkpoint).predict(labelled("classes"), split="test")
    assert table.prediction.tolist() == run.predictions.query("split == 'test'").prediction.tolist()
    true = [row[f"probability_{row.label}"] for _, row in table.iterrows()]
    assert -np.log(true).mean() == pytest.approx(run.metrics["test"]["cross_entropy"])


def test_labels_are_matched_by_name(trained, labelled):
    model, data = dlmf.load(trained(kind="scores").checkpoint), labelled("scores")["test"]
    swapped = data | {"labels": data["labels"][:, ::-1], "label_names": ["warm", "calm"]}
    pd.testing.assert_frame_equal(model.predict(swapped), model.predict(data))
    assert model.predict(data | {"label_names": ["tall", "loud"]}).label_calm.isna().all()


@pytest.mark.parametrize("name", ["dual_lmf", "mv_lstm"])
def test_a_modality_left_out_counts_as_missing(name, trained, arrays):
    model, data = dlmf.load(trained(name).checkpoint), arrays(5)
    expected = model.predict(data | {"video": 0 * data.pop("video")})
    found = model.predict({key: data[key] for key in ("text", "audio")}, modalities=["text", "audio"])
    pd.testing.assert_frame_equal(found, expected)


def test_data_that_does_not_fit_is_refused(trained, arrays):
    model, data = dlmf.load(trained().checkpoint), arrays(3)
    for bad, options, message in [
        (
            data | {"audio": np.ones((3, 6, 7))},
            {},
            "audio has 7 features a step, but the model was trained on 3",
        ),
        ({"text": data["text"]}, {}, "no modality 'audio'"),
        (data, {"split": "valid"}, "no split 'valid'; the data has test"),
        (data, {"modalities": ["gaze"]}, "the model has no modality 'gaze'"),
        (data, {"splits": "test"}, "no setting 'splits'"),
    ]:
        with pytest.raises(DlmfError, match=message):
            model.predict(bad, **options)
    with pytest.raises(DlmfError, match="needs groups"):
        dlmf.load(trained("bc_lstm").checkpoint).predict(data)
    with pytest.raises(DlmfError, match="aligned"):
        dlmf.load(trained("marn").checkpoint).predict(arrays(3, (4, 5, 6)))


def test_loading_leaves_the_random_state_alone(trained):
    checkpoint, before = trained().checkpoint, torch.get_rng_state()
    dlmf.load(checkpoint)
    assert torch.equal(torch.get_rng_state(), before)


MEMORY = """
import sys, numpy as np, dlmf, pandas
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
model = dlmf.load(sys.argv[1])
data = {name: np.ones((100_000, 20, width), np.float32) for name, width in model.dims.items()}
model.predict({name: values[:1000] for name, values in data.items()})
before = peak()
assert len(model.predict(data)) == 100_000
assert not {"hydra", "requests"} & set(sys.modules)
print((peak() - before) / sum(values.nbytes for values in data.values()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_100_000_samples_need_no_copy_of_the_data(trained):
    """Their encoded text alone would be six times these narrow features. What is left is ids and masks."""
    command = [sys.executable, "-c", MEMORY, trained().checkpoint]
    assert float(subprocess.run(command, capture_output=True, text=True, check=True).stdout) < 0.5


@pytest.mark.cuda
def test_cuda_predicts_as_the_cpu_does(trained, arrays):
    on_cpu, on_cuda = (
        dlmf.load(trained().checkpoint, device=name).predict(arrays(9)) for name in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_cuda.prediction, on_cpu.prediction, atol=1e-2)
