"""The time of day, as the denoiser sees it."""

import numpy as np

from homeroom.campus.schema import Task

WIDTH = 25  # a mark for each hour, and one for the weekend
_HEIGHT = 1.5


def is_read(task: Task) -> bool:
    """A label head would learn by heart when its few incidents happened."""
    return task.kind == "anomaly" and task.label is None and task.time is not None


def marks(hours: np.ndarray) -> np.ndarray:
    """(rows, WIDTH) A time lends itself to the two nearest hours. An unknown one lends itself to all."""
    found, rows = np.zeros((WIDTH, len(hours)), np.float32), np.flatnonzero(~np.isnan(hours))
    found[:24, np.isnan(hours)] = _HEIGHT / 24
    whole = hours[rows].astype(int)
    later = _HEIGHT * (hours[rows] - whole)
    found[whole % 24, rows], found[(whole + 1) % 24, rows] = _HEIGHT - later, later
    found[-1, rows] = whole >= 120
    return found.T
