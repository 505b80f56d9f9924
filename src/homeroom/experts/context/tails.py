"""How far each column's normal rows depart, and each departure as a normal deviate."""

import numpy as np

from homeroom.experts.context.shoulders import SHOULDER
from homeroom.models.quantiles import quantiles
from homeroom.scoring.folds import each_fold

_LEVELS = np.array([SHOULDER, 0.95, 0.995])
DEVIATES = np.array([0, 1.28, 1.96, 2.81])  # what a standard normal variable's size stays under, at 0 and each level


def fit(departures: np.ndarray, least: np.ndarray) -> np.ndarray:
    """(DEVIATES, columns) the sizes at 0 and at each level. No column gets a deviation under `least`."""
    levels = np.minimum(_LEVELS, 1 - 2 / max(len(departures), 4))
    sizes = quantiles(np.fmax(np.abs(departures.T, order="C"), 0), levels)
    normal = DEVIATES[:, None]
    found, floor = np.vstack([0 * least, sizes]) + 0.02 * normal, least * normal
    return np.maximum(found, floor)


def held_out(departures: np.ndarray, tails: np.ndarray, folds: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The deviates of training rows, each by the tails less what its own fold added to them."""
    found, none = np.empty_like(departures), np.zeros(departures.shape[1])
    shares = np.diff(tails, axis=0) / np.diff(fit(departures[normal], none), axis=0)
    for held in each_fold(folds):
        steps = shares * np.diff(fit(departures[normal & ~held], none), axis=0)
        found[held] = deviates(departures[held], np.cumsum([none, *steps], axis=0))
    return found


def deviates(departures: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """Each departure as the normal deviate that is as rare, so that a column's routine bursts count for little."""
    sizes, slopes = np.abs(departures), np.diff(DEVIATES)[:, None] / np.diff(tails, axis=0)
    tails, slopes = tails.astype(sizes.dtype), slopes.astype(sizes.dtype)
    beyond = sizes / tails[-1]
    found = np.log(np.maximum(beyond, 1))
    found *= float(DEVIATES[-1])
    for low, high, slope in zip(tails, tails[1:], slopes, strict=False):
        found += slope * (sizes.clip(low, high) - low)
    return np.copysign(found, departures)
