"""Medians and ranks of many small groups at once, without their NaN."""

import numpy as np
import polars as pl

_CACHED = 1 << 17  # values that fit in the processor's cache
_SORTED = 16  # values that can be sorted in the time that it takes to slide a window past one


def trailing(values: np.ndarray, clock: np.ndarray, window: int, wanted: np.ndarray) -> np.ndarray:
    """(wanted, columns) the median of the values in the `window` before each of these places. NaN if there are none."""
    firsts = np.searchsorted(clock, clock[wanted] - window)
    widths = wanted - firsts
    edges = np.bincount(firsts, minlength=len(clock) + 1) - np.bincount(wanted + 1, minlength=len(clock) + 1)
    near = np.cumsum(edges[:-1]) > 0  # a live batch is mostly history, and only these rows bear on it
    usual = int(np.bincount(widths, minlength=1).argmax())
    is_regular = usual and 2 * np.count_nonzero(widths == usual) >= len(widths)
    if len(wanted) * widths.max(initial=0) <= _SORTED * (1 if is_regular else 4) * near.sum():
        return _sorted(values, firsts, wanted)
    frame, places = pl.DataFrame(values[near], orient="row", nan_to_null=True), np.cumsum(near)[wanted] - 1
    if not is_regular:
        rolled = pl.all().rolling_median_by(pl.Series(clock[near]), f"{window}i", closed="left")
        return frame.select(rolled).to_numpy()[places]
    # A window of so many rows slides four times as fast, and serves wherever the readings came at their usual rate.
    found = frame.select(pl.all().rolling_median(usual, min_samples=1).shift()).to_numpy()[places]
    if (others := widths != usual).any():
        found[others] = trailing(values, clock, window, wanted[others])
    return found


def _sorted(values: np.ndarray, firsts: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    values = padded(values)
    lags = np.arange(1, np.max(wanted - firsts, initial=1) + 1)
    found = np.empty((len(wanted), values.shape[1]), values.dtype)
    size = max(_CACHED // len(lags) // values.shape[1], 1)
    for rows in (slice(first, first + size) for first in range(0, len(wanted), size)):
        places = wanted[rows, None] - lags
        found[rows] = median(values.take(np.where(places >= firsts[rows, None], places, -1), axis=0))
    return found


def padded(values: np.ndarray) -> np.ndarray:
    """With a last row of NaN, which the place -1 picks."""
    return np.vstack([values, np.full_like(values[:1], np.nan)])


def median(values: np.ndarray) -> np.ndarray:
    """(groups, columns) from (groups, members, columns). Many times as fast as `np.nanmedian`."""
    return middle(*ordered(values))


def middle(ascending: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return (ranked(ascending, (counts - 1) // 2) + ranked(ascending, counts // 2)) / 2


def ordered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(groups, columns, members) ascending with NaN last, and (groups, columns) how many are numbers."""
    ascending = np.array(values.mT, order="C")
    ascending.sort()
    counts, gaps = np.full(ascending.shape[:2], values.shape[1]), np.isnan(ascending[:, :, -1])
    counts[gaps] -= np.isnan(ascending[gaps]).sum(axis=1)
    return ascending, counts


def ranked(ascending: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """(groups, columns) the members at these ranks."""
    return ascending.take(np.arange(0, ascending.size, ascending.shape[2]).reshape(ranks.shape) + np.maximum(ranks, 0))
