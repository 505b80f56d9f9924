"""The validation holdout: rows that a denoiser is never taught.

The choice looks at many rows, so no private release may use it.
"""

import numpy as np

from homeroom.campus.table import LABEL, TIME, Table

_SHARE = 1 / 8
_STRETCHES = (8, 1)  # hours
_FEWEST_ROWS, _FEWEST_STRETCHES = 16, 20


def held_out(table: Table, keys: np.ndarray) -> np.ndarray:
    """(rows,) Rows to keep from a denoiser that learns without noise, to measure how much odder new rows will look.

    Whole stretches of time are kept where there are enough, since neighbouring readings give each other away.
    """
    declared = table.task.label not in (None, LABEL)  # rather than given by the room's marks
    if table.task.kind != "anomaly" or declared or len(table) < _FEWEST_ROWS:
        return np.zeros(len(table), bool)
    return within(table, keys, stretch(table)) & (table.labels != 1)


def stretch(table: Table) -> int:
    """The hours that are held out at a time; 0 for single rows."""
    seconds = table.frame[TIME].dt.epoch("s").to_numpy()
    tried = () if table.frame[TIME].has_nulls() else _STRETCHES
    return next((hours for hours in tried if len(np.unique(seconds // (3600 * hours))) >= _FEWEST_STRETCHES), 0)


def within(table: Table, keys: np.ndarray, hours: int) -> np.ndarray:
    return (table.frame[TIME].dt.epoch("s").to_numpy() // (3600 * hours) * 0.618034 % 1 if hours else keys) < _SHARE
