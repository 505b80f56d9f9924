"""The rows that a denoiser is never taught. The choice looks at many rows, so no private release may use it."""

import numpy as np

from homeroom.campus.table import LABEL, TIME, Table

_SPARED = 1 / 8
_STRETCHES = (8, 1)  # hours
_FEWEST_ROWS, _FEWEST_STRETCHES = 16, 20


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
