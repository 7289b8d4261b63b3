import json

import numpy as np
import onnxruntime
import pytest

import dlmf
from dlmf.errors import DlmfError
from dlmf.models.baselines import DeepFusion


@pytest.mark.parametrize(
    ("name", "settings"), [("tfn", {}), ("lmf", {}), ("ft_lmf", {}), ("dual_lmf", {"step_size": 2})]
)
def test_onnx_runtime_agrees_at_other_sizes(name, settings, trained, arrays, tmp_path):
    model = dlmf.load(trained(name, **settings).checkpoint)
    session = onnxruntime.InferenceSession(model.export(tmp_path / "model.onnx"))
    for samples, steps in [(1, (1, 1, 1)), (33, (25, 2, 9)), (2, (3, 40, 1))]:
        data = arrays(samples, steps, seed=5)
        data["audio"][0, 0, 0], data["video"][-1] = np.nan, 0
        found = session.run(["prediction"], data)[0][:, 0]
        np.testing.assert_allclose(found, model.predict(data).prediction, rtol=0, atol=1e-4)


def test_an_ensemble_of_classifiers_with_masks(trained, arrays, tmp_path):
    model = dlmf.load([trained(name, "classes").checkpoint for name in ("lmf", "df")])
    session = onnxruntime.InferenceSession(model.export(tmp_path / "model.onnx", masks=True))
    data = arrays(5)
    data |= {f"{name}_mask": np.tile(np.arange(6) < 4, (5, 1)) for name in data}
    (probabilities, spread), table = session.run(["probabilities", "spread"], data), model.predict(data)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["dlmf"])["classes"]
    np.testing.assert_allclose(probabilities, table[[f"probability_{name}" for name in classes]], atol=1e-4)
    np.testing.assert_allclose(spread[range(5), probabilities.argmax(1)], table.spread, atol=1e-4)
    assert session.get_inputs()[0].shape == ["batch", "text_steps", 5]


def test_a_model_of_groups_is_refused(trained, tmp_path):
    with pytest.raises(DlmfError, match="whole groups"):
        dlmf.load(trained("bc_lstm").checkpoint).export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_loop_in_python_is_refused(trained, tmp_path, monkeypatch):
    model, forward = dlmf.load(trained("df").checkpoint), DeepFusion.forward

    def looping(self, features, masks):
        summed = {name: sum(steps.unbind(1)).unsqueeze(1) + steps for name, steps in features.items()}
        return forward(self, summed, masks)

    monkeypatch.setattr(DeepFusion, "forward", looping)
    with pytest.raises(DlmfError, match="loops over"):
        model.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "masks"), [("mv_lstm", False), ("mv_lstm", True), ("mctn", False), ("marn", False)]
)
def test_an_aligned_model_keeps_its_one_step_modality(name, masks, labelled, arrays, tmp_path):
    data = {key: split | {"audio": split["audio"][:, :1]} for key, split in labelled().items()}
    model = dlmf.load(dlmf.train(data, model=name, max_epochs=1, folder=tmp_path / "run").checkpoint)
    session = onnxruntime.InferenceSession(model.export(tmp_path / "model.onnx", masks=masks))
    for steps in (1, 9):
        new = arrays(12, (steps, 1, steps), seed=5)
        new |= {f"{key}_mask": values.any(2) for key, values in new.items() if masks}
        found = session.run(["prediction"], new)[0][:, 0]
        np.testing.assert_allclose(found, model.predict(new).prediction, rtol=0, atol=1e-4)
