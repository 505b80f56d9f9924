"""How far a room trusts the shared judges: one number, from how well its held-out rows are judged."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from homeroom.campus.table import Table
from homeroom.models.features import one_hot
from homeroom.models.quantiles import quantiles
from homeroom.models.shrinkage import reliability
from homeroom.scoring.judges import normal_rows, thinned

_PRIOR = 0.85  # in a shared model that noise has not touched
_PRIOR_GROUPS = 20  # independent groups of rows that the prior is worth
_FALSE_ALERTS = np.array([0.01, 0.02, 0.05, 0.1])
_TRIED = np.linspace(0, 1, 6)
_PLANTED = 128  # rows, from each fold
_FAULT = 1.5  # the standard deviation of a planted fault, in its column's


@dataclass(frozen=True)
class Gain:
    """On held-out rows: the mean recall of the classes, R², or the recall of planted faults."""

    alone: float
    together: float


def prior(clearance: float) -> float:
    """For a task with so many times the units that sharing needs."""
    return _PRIOR * (1 - float(reliability(4, clearance**2)))


def chosen(loss: Callable[[float], float], expected: float, groups: int) -> float:
    """The trust with the least held-out `loss`, shrunk toward the `expected` one.

    Rows of one person resemble each other more than new ones will, so the evidence is counted in `groups` of rows.
    """
    best = _TRIED[np.argmin([loss(trust) for trust in _TRIED])]
    return float(expected + (best - expected) * reliability(groups, _PRIOR_GROUPS))


def planted(held: Table, rest: Table) -> Table:
    """Normal rows with a reading or two pushed off. They stand in for the anomalies that nobody has labelled."""
    table, rng = thinned(normal_rows(held), _PLANTED), np.random.default_rng(0)
    if not (len(table) and table.task.numbers):
        return table.take(slice(0))
    readings = np.array(rest.numbers.T, order="C")
    spreads = np.fmin(readings - np.fmax.reduce(readings, axis=1, keepdims=True), 0).clip(-1e100).std(axis=1)
    turns = rng.random(table.numbers.shape)
    pushed = (turns == turns.min(axis=1, keepdims=True)) | (turns < 0.5 / turns.shape[1])
    numbers = table.numbers + _FAULT * spreads * rng.standard_normal(turns.shape) * pushed
    return table.with_numbers(numbers)


def recall(normal: np.ndarray, odd: np.ndarray) -> float:
    """The mean over false-alert rates from 1% to 10%."""
    return float(np.mean(odd[:, None] > quantiles(normal, 1 - _FALSE_ALERTS)))


def squared_error(said: np.ndarray, table: Table) -> float:
    """Over the labelled rows. For classes it is the Brier score, with each class counting alike."""
    known = ~np.isnan(table.labels)
    if not table.task.classes:
        return float(np.mean((said[known, 0] - table.labels[known].clip(-1e100, 1e100)) ** 2))
    truth = one_hot(table.labels[known, None].astype(int), said.shape[1])
    return float(np.average(np.sum((said[known] - truth) ** 2, axis=1), weights=(truth @ truth.sum(axis=0)) ** -0.5))


def figure(said: np.ndarray, table: Table) -> float:
    """As in `Gain`."""
    labels, said = table.labels[known := ~np.isnan(table.labels)], said[known]
    if table.task.classes:
        return float(np.mean([np.mean(said[labels == one].argmax(axis=1) == one) for one in np.unique(labels)]))
    labels = labels.clip(-1e100, 1e100)
    return float(1 - np.mean((said[:, 0] - labels) ** 2) / (labels.var() or 1))
