import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution

from dlmf.config.composing import Given, compose
from dlmf.errors import DlmfError
from dlmf.search.settings import read_sweep
from dlmf.search.space import grid_point, search_space


def space_for(model, modalities=("text", "audio"), fixed=(), space=None):
    base, search = read_sweep(compose("sweep", [f"model={model}"]), Given({}, {}))
    return search_space(base, space or search.space, modalities, fixed)


def test_the_papers_space_shrinks_to_the_model_the_data_and_what_is_not_given():
    assert len(space_for("dual_lmf", ["text", "audio", "video"])) == 11
    assert set(space_for("lmf", ["text", "eeg"], fixed=["model.dropout", "trainer.batch_size"])) == {
        "model.hidden.text",
        "model.hidden.other",
        "model.fusion.rank",
        "trainer.learning_rate",
        "trainer.weight_decay",
    }


def test_ranges_and_dotted_names():
    space = space_for("lmf", space={"trainer.learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}})
    assert space == {"trainer.learning_rate": FloatDistribution(1e-4, 1e-2, log=True)}


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"trainer": {"learnig_rate": [0.1]}}, "did you mean trainer.learning_rate"),
        ({"trainer": {"patience": 3}}, "list of choices"),
        ({"trainer": {"patience": {"low": 3}}}, "bad range"),
        ({"trainer": {"threads": [1, 2]}}, "cannot vary"),
    ],
)
def test_slips_in_a_space(space, message):
    with pytest.raises(DlmfError, match=message):
        space_for("lmf", space=space)


@given(st.lists(st.integers(1, 5), max_size=4), st.integers(0, 99))
def test_the_grid_visits_each_point_once(sizes, seed):
    space = {str(place): CategoricalDistribution(range(size)) for place, size in enumerate(sizes)}
    points = list(itertools.product(*map(range, sizes)))
    assert sorted(tuple(grid_point(space, number, seed).values()) for number in range(len(points))) == points
