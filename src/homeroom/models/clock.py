"""The time of day, as the denoiser sees it, and the rows that it is never taught.

`has_routine` and `spared` look at many rows, so they must never bear on a private release.
"""

import numpy as np

from homeroom.campus.schema import Task
from homeroom.campus.table import LABEL, TIME, Table

WIDTH = 25  # a mark for each hour, and one for the weekend
_HEIGHT = 1.5
_SPARED = 1 / 8
_STRETCHES = (8, 1)  # hours
_FEWEST_ROWS, _FEWEST_STRETCHES, _FEWEST_DAYS = 16, 20, 5


def is_read(task: Task) -> bool:
    """A label head would learn by heart when its few incidents happened."""
    return task.kind == "anomaly" and task.label is None and task.time is not None


def has_routine(table: Table) -> bool:
    """Whether there are enough days to tell an hour's routine from one day's weather."""
    return table.frame[TIME].dt.date().drop_nulls().n_unique() >= _FEWEST_DAYS


def hours_of(table: Table) -> np.ndarray:
    """(rows,) hours since Monday began on the local clock, NaN where the time is unknown or not read."""
    if table.task.kind != "anomaly" or not table.task.time:
        return np.full(len(table), np.nan)
    local = table.frame[TIME].dt.replace_time_zone(None).to_physical().to_numpy()
    return (local / 3.6e9 + 72) % 168  # the epoch was a Thursday


def marks(hours: np.ndarray) -> np.ndarray:
    """(rows, WIDTH) A time lends itself to the two nearest hours. An unknown one lends itself to all."""
    found, rows = np.zeros((WIDTH, len(hours)), np.float32), np.flatnonzero(~np.isnan(hours))
    found[:24, np.isnan(hours)] = _HEIGHT / 24
    whole = hours[rows].astype(int)
    later = _HEIGHT * (hours[rows] - whole)
    found[whole % 24, rows], found[(whole + 1) % 24, rows] = _HEIGHT - later, later
    found[-1, rows] = whole >= 120
    return found.T


def spared(table: Table, keys: np.ndarray) -> np.ndarray:
    """(rows,) Rows to keep from a denoiser that learns without noise, to measure how much odder new rows will look.

    Whole stretches of time are kept where there are enough, since neighbouring readings give each other away.
    """
    declared = table.task.label not in (None, LABEL)  # rather than given by the room's marks
    if table.task.kind != "anomaly" or declared or len(table) < _FEWEST_ROWS:
        return np.zeros(len(table), bool)
    seconds = table.frame[TIME].dt.epoch("s").to_numpy()
    for hours in () if table.frame[TIME].has_nulls() else _STRETCHES:
        if len(np.unique(stretches := seconds // (3600 * hours))) >= _FEWEST_STRETCHES:
            keys = stretches * 0.618034 % 1
            break
    return (keys < _SPARED) & (table.labels != 1)
