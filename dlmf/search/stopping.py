"""When a search without a given number of trials has gone on for long enough."""

import statistics
from collections.abc import Iterator, Sequence

from optuna.trial import FrozenTrial

from dlmf.search.definition import Search

FIRST_LOOK, GROWTH = 75, 1.5
LEADERS, CONTENDERS = 4, 8
# A gain below this share of the score is not worth a search, even where seeds make no noise.
NEGLIGIBLE = 1e-3


def trial_counts(search: Search) -> Iterator[int]:
    """Where the search waits for all its trials and decides whether to go on, so that timing has no say."""
    count = search.settings.trials or FIRST_LOOK
    while count < search.settings.most_trials:
        yield count
        count = int(GROWTH * count)
    yield search.settings.most_trials


def reason_to_stop(search: Search, trials: Sequence[FrozenTrial]) -> str | None:
    """Stop when the second half of the trials gained less than the best trials differ among themselves.

    The best score keeps improving by luck alone, so it is the mean of several that counts. Doubling the
    trials improves that mean by about a third of the noise of a seed, even when no setting is any better.
    """
    half = len(trials) // 2
    before, now = ([trial.values[0] for trial in search.ranked(part)] for part in (trials[:half], trials))
    if len(before) < 2:
        return None
    count = min(LEADERS, len(before))
    gain = abs(statistics.fmean(now[:count]) - statistics.fmean(before[:count]))
    if gain > (noise := max(statistics.stdev(now[:CONTENDERS]), NEGLIGIBLE * abs(now[0]))):
        return None
    return (
        f"the last {len(trials) - half} improved the best {count} by {gain:.2g} on average, "
        f"and the leading trials differ by {noise:.2g}"
    )
