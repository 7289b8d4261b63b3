import numpy as np
import pytest

from dlmf.data.benchmarks.pom import POM_TRAITS
from dlmf.data.loading import load_dataset
from dlmf.errors import DlmfError


def labels_of(name, labels, **more):
    content = {"audio": np.ones((len(labels), 2)), "labels": labels, **more}
    return load_dataset(name, content, make_splits=False).splits["test"].labels


def test_pom_traits_by_width_or_by_name():
    assert labels_of("pom", [range(17)]).tolist() == [[*range(14), 15, 16]]
    assert labels_of("pom", [range(18)]).tolist() == [[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 14, 15, 17, 16]]
    names = [trait.replace("_", " ").title() for trait in reversed(POM_TRAITS)]
    assert labels_of("pom", [range(16)], label_names=names).tolist() == [list(range(15, -1, -1))]
    with pytest.raises(DlmfError, match="lack POM's traits humorous"):
        labels_of("pom", [range(16)], label_names=["lazy", *names[1:]])


def test_sentiment_is_one_column_and_nan_stays():
    np.testing.assert_array_equal(labels_of("mosei", np.arange(7.0).reshape(1, 1, 7) - 2), [[-2]])
    np.testing.assert_array_equal(labels_of("mmmo", [4, np.nan]), [[4], [np.nan]])
    np.testing.assert_array_equal(
        labels_of("youtube", [*np.eye(3), [np.nan] * 3]), [[-1], [0], [1], [np.nan]]
    )
    np.testing.assert_array_equal(labels_of("youtube", [0, 1, 2]), [[-1], [0], [1]])
    np.testing.assert_array_equal(labels_of("youtube", [1, -1]), [[1], [-1]])


def test_labels_out_of_range_are_reported(caplog):
    labels_of("mmmo", [-1, 1])
    assert "run from -1 to 1, but the metrics of dataset=mmmo assume 1 to 5" in caplog.text


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("pom", [range(16)], "16-column files exist with different traits"),
        ("pom", [1], "but these have 1"),
        ("mosi", [[1, 2]], "have 2 columns"),
        ("mosi", ["good"], "needs numeric labels"),
        ("youtube", [0.5], "are -1, 0 and 1"),
    ],
)
def test_labels_that_cannot_be_known(name, labels, message):
    with pytest.raises(DlmfError, match=message):
        labels_of(name, labels)
