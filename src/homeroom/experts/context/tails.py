"""How far each column's normal rows depart, and each departure as a normal deviate."""

import numpy as np

from homeroom.experts.context.shoulders import SHOULDER

_LEVELS = np.array([SHOULDER, 0.95, 0.995])
DEVIATES = np.array([0, 1.28, 1.96, 2.81])  # what a standard normal variable's size stays under, at 0 and each level


def fit(departures: np.ndarray, least: np.ndarray) -> np.ndarray:
    """(DEVIATES, columns) the sizes at 0 and at each level. No column gets a deviation under `least`."""
    levels = np.minimum(_LEVELS, 1 - 2 / max(len(departures), 4))
    sizes = np.quantile(np.sort(np.fmax(np.abs(departures.T, order="C"), 0)), levels, axis=1)
    return np.maximum(np.vstack([0 * least, sizes]) + 0.02 * DEVIATES[:, None], least * DEVIATES[:, None])


def deviates(departures: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """Each departure as the normal deviate that is as rare, so that a column's routine bursts count for little."""
    sizes, slopes = np.abs(departures), np.diff(DEVIATES)[:, None] / np.diff(tails, axis=0)
    found = DEVIATES[-1] * np.log(np.maximum(sizes / tails[-1], 1))
    for low, high, slope in zip(tails, tails[1:], slopes, strict=False):
        found += slope * (sizes.clip(low, high) - low)
    return np.copysign(found, departures)
