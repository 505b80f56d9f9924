"""The score that opens an episode, where a history is too short for a threshold to keep the budget."""

import numpy as np

from homeroom.campus.settings import AlertSettings
from homeroom.scoring.thresholds import NormalScores

_TAIL_HOURS = 20


def opening_score(normal: NormalScores, alerts: AlertSettings) -> float:
    """No threshold lies above the highest normal score, which is passed about once in as many days as it took.

    A rarer budget follows an exponential tail on from there. Its scale is a median, which unlabelled incidents among
    the highest hours hardly move.
    """
    top, allowed = normal.hours[-_TAIL_HOURS - 1 :], (alerts.episodes_per_day or np.inf) * normal.days
    if len(top) < 2 or allowed >= 1:
        return normal.cut(alerts)
    return float(normal.cut(alerts) - np.median(top[1:] - top[0]) * np.log2(allowed))
