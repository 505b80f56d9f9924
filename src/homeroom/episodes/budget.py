"""The score at which an unusual episode is sent, which is stricter than the threshold of an alert."""

import numpy as np
import polars as pl

from homeroom.campus.schema import Schema
from homeroom.campus.settings import AlertSettings, Settings
from homeroom.episodes.oddness import Judged
from homeroom.scoring.thresholds import NormalScores

_TAIL = 20  # of the highest scores
_UNTIMED = 1e-4  # the share of normal rows that may be sent, where there are no days to count


def opening_score(normal: NormalScores, alerts: AlertSettings) -> float:
    """No threshold lies above the highest normal score, which is passed about once in as many days as it took.

    A rarer budget follows an exponential tail on from there. Its scale is a median, which unlabelled incidents among
    the highest hours hardly move. It aims at half the budget, since rooms drift, and new rows pass the normal scores up
    to twice as often.
    """
    if alerts.episodes_per_day and len(normal.hours):
        alerts = alerts.model_copy(update={"episodes_per_day": (half := alerts.episodes_per_day / 2)})
        top, allowed = normal.hours[-_TAIL - 1 :], half * normal.days
    else:
        alerts, top, allowed = AlertSettings(budget=_UNTIMED), normal.rows[-_TAIL - 1 :], _UNTIMED * len(normal.rows)
    if len(top) < 2 or allowed >= 1:
        return normal.cut(alerts)
    return float(normal.cut(alerts) - np.median(top[1:] - top[0]) * np.log2(allowed))


def judged(frame: pl.DataFrame, normal: NormalScores, settings: Settings, schema: Schema, room: str) -> Judged:
    """The room's budget of false episodes that are sent is divided among its tasks."""
    tasks = sum(schema.tasks[name].kind == "anomaly" for name in schema.rooms.get(room, ()))
    share = AlertSettings(
        budget=settings.alerts.budget, episodes_per_day=settings.live.episodes_per_day / max(tasks, 1)
    )
    return Judged(frame, normal.cut(settings.alerts), opening_score(normal, share))
