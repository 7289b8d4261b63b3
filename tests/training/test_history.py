import pytest

from dlmf.training.history import History


def first_overfitted(valid, train, patience=3):
    history = History(100, 100)
    for valid_loss, train_loss in zip(valid, train, strict=True):
        history.record({"valid_loss": valid_loss, "train_loss": train_loss})
        if history.overfits(patience):
            return history.epochs
    return None


FALLING = [0.8**epoch for epoch in range(12)]


@pytest.mark.parametrize(
    ("valid", "train", "expected"),
    [
        ([2, 1] + [1.5] * 10, FALLING, 5),
        ([5, 4, 3, 2, 1] + [1.5] * 7, FALLING, 10),
        (FALLING, FALLING, None),
        ([1] + [1.01] * 11, [1 - 0.01 * epoch for epoch in range(12)], None),
    ],
    ids=["an early best", "a later best gets longer", "still improving", "nothing learnt yet"],
)
def test_overfitting_needs_a_stalled_validation_and_a_falling_training_loss(valid, train, expected):
    assert first_overfitted(valid, train) == expected
