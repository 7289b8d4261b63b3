import numpy as np
import pytest

from dlmf.coupled import Coupling, select_by_holdout, selection
from dlmf.errors import DlmfError
from tests.coupled.helpers import coupled_pair, full

COUPLINGS = [Coupling({0: 2, 1: 2})]


def test_the_true_rank_is_chosen():
    data, _ = coupled_pair(rank=3, shapes=[(9, 10, 11), (8, 9, 11)])
    chosen = select_by_holdout(data, [1, 2, 3, 4], couplings=COUPLINGS, starts=2, max_iterations=100)
    assert chosen.rank == 3 and len(chosen.fit.cp_tensors[0].weights) == 3


@pytest.mark.parametrize(("related", "expected"), [(True, 0), (False, 10)])
def test_sigma_follows_how_alike_the_factors_are(related, expected):
    shapes, noise = [(4, 3, 60), (8, 9, 60)], (0.7, 0.05)
    data = [
        coupled_pair(0, shapes, noise=noise)[0][0],
        coupled_pair(0 if related else 1, shapes, noise=noise)[0][1],
    ]
    chosen = select_by_holdout(data, [2], couplings=COUPLINGS, sigmas=[0, 10], starts=2, max_iterations=100)
    assert chosen.sigma == expected


@pytest.mark.parametrize(
    ("ranks", "at_edge"), [([1, 2], True), ([3, 4], True), ([2, 3, 4], False), ([3], False)]
)
def test_a_choice_at_the_edge_says_so(ranks, at_edge, caplog):
    (y, _), _ = coupled_pair(rank=3, shapes=[(9, 10, 11), (2, 2, 11)])
    chosen = select_by_holdout(y, ranks, starts=2, max_iterations=100)
    assert chosen.at_edge == at_edge == ("that was offered" in caplog.text)


def test_a_degenerate_fit_is_not_chosen_however_well_it_predicts():
    a, b = np.random.default_rng(0).normal(size=(2, 8, 1))
    y = full([a, a, b]) + full([a, b, a]) + full([b, a, a])  # rank 2 comes ever closer, by diverging
    chosen = select_by_holdout(y, [1, 2], starts=2, max_iterations=100)
    assert chosen.rank == 1 and chosen.candidates[1].degenerate
    assert chosen.candidates[1].score < chosen.candidates[0].score
    with pytest.raises(DlmfError, match="every candidate gave a degenerate fit"):
        select_by_holdout(y, [2], starts=2, max_iterations=100)


def test_candidates_never_see_the_hidden_entries(monkeypatch):
    calls, fit = [], selection.coupled_cp
    monkeypatch.setattr(
        selection, "coupled_cp", lambda data, *a, **k: calls.append(data) or fit(data, *a, **k)
    )
    (y, _), _ = coupled_pair()
    y[0, 0] = np.nan
    before = y.copy()
    select_by_holdout([y], [2], holdout=0.25, repeats=2)
    hidden = np.isnan(calls[0]["0"].values.numpy()) & ~np.isnan(y)
    assert hidden.sum((1, 2, 3)).tolist() == [82, 82] and not hidden.all(0).any()
    np.testing.assert_array_equal(y, before)
