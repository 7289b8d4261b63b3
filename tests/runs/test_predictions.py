import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from dlmf.data.dataset import Split
from dlmf.runs.predictions import write_predictions
from dlmf.tasks import fit_task


@given(st.lists(st.text("'=+-@(1 ,\"\r\nNA"), min_size=2, unique=True), st.booleans())
@example(["=1+1", "'=1+1", "clip\r", "007", "NA", ""], True)
@example(["007", "1"], False)
def test_ids_and_class_names_come_back_as_given(tmp_path_factory, ids, classes):
    names = np.array([*ids, "a", "b"])[:, None]
    labels = names if classes else np.array([np.nan, *range(1, len(names))])[:, None]
    task = fit_task("classification" if classes else "regression", ["y"], labels)
    split = Split({}, labels[:-2], np.array(ids))
    path = tmp_path_factory.getbasetemp() / "predictions.csv"
    write_predictions(path, task, {"test": split}, {"test": np.zeros((len(ids), task.out_dim))})
    table = task.read_predictions(path)
    assert table.id.tolist() == ids
    np.testing.assert_array_equal(table.label.to_numpy(str if classes else float), labels[:-2, 0])
