"""How high a device's departures and scores have lately run, apart from its incidents.

The tail of a distribution cannot be followed freely, since that is where incidents lie: a room with one every day
would stop reporting them. Drift also lifts the shoulder, which incidents of a few hours leave alone.
"""

import numpy as np

from homeroom.experts.context.medians import ordered, ranked
from homeroom.scoring.history import DAYS
from homeroom.scoring.timeline import DAY, Timeline

SHOULDER = 0.8  # the quantile that is followed
_FEWEST = 3  # samples


def kept_up(line: Timeline, values: np.ndarray) -> np.ndarray:
    """(new rows, columns) the shoulder that (rows, columns) values have kept up, or -inf where too little is known.

    It is the higher of two: what they reached on three of the device's last five days, which finds a change that comes
    with the lessons, and in each of its last four quarters of a day, which finds any other within a day.
    """
    throughout = _reached(line, values, SHOULDER, _FEWEST, seconds=DAY // 4, blocks=4, times=4)
    return np.maximum(on_days(line, values, SHOULDER, 3, _FEWEST), throughout)


def on_days(line: Timeline, values: np.ndarray, level: float, times: int, fewest: int) -> np.ndarray:
    """(new rows, columns) the quantile that was reached on so many of the last days with at least `fewest` samples."""
    return _reached(line, values, level, fewest, seconds=DAY, blocks=DAYS, times=times)


def _reached(
    line: Timeline, values: np.ndarray, level: float, fewest: int, *, seconds: int, blocks: int, times: int
) -> np.ndarray:
    """The quantile that was reached so many times in the last blocks of so many seconds that have samples."""
    members, before, back = line.blocks(seconds, blocks)
    quantiles = np.full((len(members) + 1, values.shape[1]), -np.inf)
    if len(members):
        found = values[members]
        found[members < 0] = np.nan
        ascending, counts = ordered(found)
        # The quantile of a few samples is unsure, so it is taken one standard deviation of its rank lower.
        ranks = level * counts - np.sqrt(counts * level * (1 - level)) - 0.5
        quantiles[:-1] = np.where(counts >= fewest, ranked(ascending, ranks.astype(int)), -np.inf)
    return np.sort(quantiles[before], axis=1)[:, -times][back]
