from dlmf.comparison.cells import Cell


def finish(cell, content):
    cell.claim()
    (cell.folder / "work").write_text(content)
    (cell.folder / "metrics.json").write_text(content)


def test_a_stale_cell_is_set_aside_and_comes_back(tmp_path):
    old, new = (Cell(tmp_path, "mosi/lmf", {"data": data}) for data in ("old", "new"))
    assert not old.finished
    finish(old, "old")
    assert old.finished and not new.finished
    new.claim()
    assert not (new.folder / "work").exists()
    finish(new, "new")
    for cell, content in [(old, "old"), (new, "new"), (old, "old")]:
        assert cell.finished
        cell.claim()
        assert (cell.folder / "work").read_text() == content


def test_a_search_goes_on_to_more_trials_but_never_stands_in_for_fewer(tmp_path):
    small, middle, large = (Cell(tmp_path, "lmf", {}, trials=trials, seeds=2) for trials in (2, 5, 9))
    finish(middle, "five trials")
    assert (small.trials_left, large.trials_left) == (2, 4)
    large.claim()
    assert (large.folder / "work").exists() and not large.finished
    finish(large, "nine trials")
    small.claim()
    assert not (small.folder / "work").exists() and not small.finished
    assert large.finished
