"""The score that opens an episode, which is stricter than the threshold of an alert."""

import numpy as np

from homeroom.campus.settings import AlertSettings
from homeroom.scoring.thresholds import NormalScores

_TAIL_HOURS = 20


def opening_score(normal: NormalScores, alerts: AlertSettings) -> float:
    """No threshold lies above the highest normal score, which is passed about once in as many days as it took.

    A rarer budget follows an exponential tail on from there. Its scale is a median, which unlabelled incidents among
    the highest hours hardly move. It aims at half the budget, since rooms drift, and new rows pass the normal scores up
    to twice as often.
    """
    if alerts.episodes_per_day:
        alerts = alerts.model_copy(update={"episodes_per_day": alerts.episodes_per_day / 2})
    top, allowed = normal.hours[-_TAIL_HOURS - 1 :], (alerts.episodes_per_day or np.inf) * normal.days
    if len(top) < 2 or allowed >= 1:
        return normal.cut(alerts)
    return float(normal.cut(alerts) - np.median(top[1:] - top[0]) * np.log2(allowed))
