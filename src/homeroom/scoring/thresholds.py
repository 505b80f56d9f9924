"""From a false-alert budget to a threshold. Held-out scores are kept, so the budget can change at any time."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from homeroom.campus.settings import AlertSettings
from homeroom.models.shrinkage import reliability

_SUSPECT = 5  # of the highest scores, at most
_MOST_OF = 0.6
_GROUP_ROWS = 100  # that the common threshold is worth, beside a group's own
_PASSED = 2  # of the highest scores, which a fitted tail may pass whatever the budget


@dataclass(frozen=True)
class Threshold:
    value: float  # a higher score is an alert
    rate: float  # the share of normal rows expected to raise one; above the budget where a room has few rows
    low: float  # nine times in ten, the true share lies between these
    high: float


@dataclass(frozen=True)
class NormalScores:
    rows: np.ndarray  # the held-out scores of normal rows, ascending
    hours: np.ndarray  # the highest of them in each hour that has any, ascending
    days: float  # that were observed

    def cut(self, alerts: AlertSettings) -> float:
        """Alerts less than an hour apart are one episode, so there are no more episodes than hours with an alert."""
        if (asked := (alerts.budget, alerts.episodes_per_day)) not in self._cuts:
            self._cuts[asked] = (
                _cut(self.hours, alerts.episodes_per_day * self.days / len(self.hours), passed=0)
                if alerts.episodes_per_day and len(self.hours)
                else _cut(self.rows, alerts.budget, _PASSED + 1)
            )
        return self._cuts[asked]

    @cached_property
    def _cuts(self) -> dict[tuple[float, float | None], float]:
        return {}

    def rate(self, alerts: AlertSettings) -> float:
        """The share of normal rows that is expected to raise an alert."""
        return self._rank(self.cut(alerts)) / (len(self.rows) + 1)

    def shortfall(self, alerts: AlertSettings) -> float | None:
        """The rate to expect, where it is above the budget because the rows are so few."""
        rate, coarse = self.rate(alerts), (_PASSED + 1) / 2 / (len(self.rows) + 1) > alerts.budget
        return rate if coarse and rate > alerts.budget else None

    def threshold(self, alerts: AlertSettings) -> Threshold:
        from scipy.special import betaincinv  # scoring needs only the cut

        value = self.cut(alerts)
        # The share of new rows above the k-th highest of n follows Beta(k, n + 1 - k).
        rank = self._rank(value)
        low, high = betaincinv(rank, max(len(self.rows) + 1 - rank, 1), [0.05, 0.95])
        return Threshold(value, self.rate(alerts), float(low), float(high))

    def _rank(self, value: float) -> int:
        return len(self.rows) - int(np.searchsorted(self.rows, value, side="right")) + 1


def keep(scores: np.ndarray, times: pl.Series) -> NormalScores:
    if not times.count():
        return NormalScores(np.sort(scores), np.empty(0), 0.0)
    timed = pl.DataFrame({"score": scores, "hour": times.dt.epoch("s") // 3600}).drop_nulls()
    hours = timed.group_by("hour").max()
    days = _observed(hours["hour"].sort().to_numpy()) / 24
    return NormalScores(np.sort(scores), hours["score"].sort().to_numpy(), days)


def group_offsets(scores: np.ndarray, groups: np.ndarray, count: int, alerts: AlertSettings) -> tuple[float, ...]:
    """How much higher each group's own threshold lies, as far as its normal rows' `scores` can tell."""
    common = _tail(np.sort(scores), alerts.budget)
    parts = (np.sort(scores[groups == group]) for group in range(count))
    return tuple(
        float((_tail(own, alerts.budget) - common) * reliability(len(own), _GROUP_ROWS)) if len(own) >= 30 else 0.0
        for own in parts
    )


def unlabelled_incident(scores: np.ndarray, times: pl.Series, normal: np.ndarray) -> np.ndarray:
    """(rows,) the stretch of up to 12 hours, if any, that has most of the highest hundredth of several days' scores.

    It would set the threshold by itself, above any other incident like it.
    """
    hours = (times.dt.epoch("s") // 3600).to_numpy().astype(float)
    timed = normal & ~np.isnan(hours)
    high = np.sort(hours[timed & (scores > np.quantile(scores[normal], 0.99))])
    if len(high) < 10 or _observed(np.unique(hours[timed])) < 5 * 24:
        return np.zeros(len(scores), bool)
    counts = np.searchsorted(high, high + 12) - np.arange(len(high))
    stretch = high[counts.argmax() :][: counts.max()]
    return (hours >= stretch[0]) & (hours <= stretch[-1]) & (len(stretch) > _MOST_OF * len(high))


def _observed(hours: np.ndarray) -> float:
    """How long these ascending hours lasted. A night counts, but a holiday or the years to a stray date do not."""
    if len(gaps := np.diff(hours)) == 0:
        return float(len(hours))
    return 1 + float(np.where(gaps <= 24, gaps, min(np.median(gaps), 24)).sum())


def _cut(ascending: np.ndarray, share: float, passed: int) -> float:
    """The very highest scores may be incidents that nobody labelled, and would put the threshold out of reach.

    So an exponential tail is laid through lower ones and used where it is lower. It may pass a few more scores than the
    share allows: never more than twice as many or, where that is more, as far as the `passed`-th highest.
    """
    most = max(share + min(share, _SUSPECT / len(ascending)), passed / (len(ascending) + 1))
    return min(max(_tail(ascending, share), _conformal(ascending, most)), _conformal(ascending, share))


def _tail(ascending: np.ndarray, share: float) -> float:
    """From the mean excess of the higher scores, of which the highest count only as far as the next."""
    if len(ascending) < 4:
        return math.inf
    count = min(max(len(ascending) // 4, 6), len(ascending) - 2, 100)
    start, capped = ascending.item(-count - 1), max(2, int(0.15 * count))
    excess = (np.minimum(ascending[-count:], ascending[-capped]).sum() - count * start) / (count - capped + 1)
    return float(start + excess * math.log(count / len(ascending) / share))


def _conformal(ascending: np.ndarray, share: float) -> float:
    """The score that a new normal one exceeds with this chance, or the highest where there are too few to tell."""
    last = len(ascending) - 1
    place, part = divmod(min(max((last + 2) * (1 - share) - 1, 0), last), 1)
    below, above = ascending.item(int(place)), ascending.item(min(int(place) + 1, last))
    return below + part * (above - below)
