"""How each reading departs from its own device's past. Every window looks only backward."""

import numpy as np
import polars as pl

from homeroom.campus.table import DEVICE, PERSON, TIME, Table

SERIES = pl.coalesce(DEVICE, PERSON, pl.lit("")).alias("series")
_LEVEL, _RECENT, _JUMP, _SUSTAINED = 288, 24, 5, 4  # windows, in a device's own rows
_LASTING = 0.3  # how much of a score's rise over the last one is taken back
MEMORY = _LEVEL + _SUSTAINED + 1  # earlier rows of a device that can bear on a score


def departures(
    table: Table, z: np.ndarray, residuals: np.ndarray, past: int = 0
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each view's (rows, columns) departures of `residuals`, and how often each value of `z` has repeated.

    The first `past` rows are history, and are left out of the result.
    """
    order, series = _in_order(table)
    places, residuals, z = np.arange(len(order)), residuals[order], z[order]
    age = (places - np.searchsorted(series, series))[:, None]  # earlier rows of the same device
    wanted = np.r_[places[order >= past], np.inf]
    ahead = wanted[np.searchsorted(wanted, places)] - places

    def rolled(values: np.ndarray, window: pl.Expr, reach: int) -> np.ndarray:
        # A live batch is mostly history, and only rows within `reach` of a wanted one bear on it.
        near, found = ahead <= reach, np.full(values.shape, np.nan)
        window = window if series[0] == series[-1] else window.over(pl.Series(series[near]))
        found[near] = pl.DataFrame(values[near], orient="row").fill_nan(None).select(window).to_numpy()
        return found

    def from_level(window: int) -> np.ndarray:
        median = rolled(residuals, pl.all().rolling_median(window, min_samples=1).shift(), window + _SUSTAINED)
        known = np.minimum(age, window)
        return residuals - np.nan_to_num(median) * known / (known + 3)

    level, recent = from_level(_LEVEL), from_level(_RECENT)
    sustained = rolled(level, pl.all().rolling_sum(_SUSTAINED, min_samples=1), _SUSTAINED) / _SUSTAINED
    # The clipping ends a departure as soon as the readings return to normal.
    views = {
        "level": level,
        "recent": recent,
        "jump": from_level(_JUMP).clip(-2 * np.abs(recent), 2 * np.abs(recent)),
        "sustained": sustained.clip(-np.abs(level), np.abs(level)),
    }
    changed = (z != np.roll(z, 1, axis=0)) | (age == 0)
    repeats = np.minimum(places[:, None] - np.maximum.accumulate(places[:, None] * changed), _LEVEL)
    back = np.argsort(order)[past:]
    return {name: view[back] for name, view in views.items()}, repeats[back]


def lasting(table: Table, scores: np.ndarray) -> np.ndarray:
    """(rows,) scores, lowered where the device's last one was lower. Incidents last, and most routine spikes do not.

    A score is never raised, so an alert ends as soon as the readings return to normal.
    """
    order, series = _in_order(table)
    rises = np.zeros(len(order))
    rises[order[1:]] = np.maximum(np.diff(scores[order]), 0) * (np.diff(series) == 0)
    return scores - _LASTING * rises


def _in_order(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The rows by device and time, and in that order a number for each one's series."""
    order = table.frame.select(pl.arg_sort_by(SERIES, TIME, maintain_order=True)).to_series().to_numpy()
    # A row without a time has no place in its device's series, so it stands alone.
    starts = SERIES.ne_missing(SERIES.shift()) | pl.col(TIME).is_null() | pl.col(TIME).shift().is_null()
    series = table.frame[order].select(starts.cum_sum()).to_series().to_numpy()
    return order, series
