"""The shared mixtures, adapted to the room."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from homeroom.campus.table import Table
from homeroom.models import mixtures
from homeroom.models.features import features_of
from homeroom.models.mixtures import Mixture
from homeroom.models.sums import Sums
from homeroom.models.task_model import TaskModel
from homeroom.scoring.expert import Views, is_normal, normal_rows, thinned

_PRESENCE = 1.6  # rows shape a mixture through every pass of EM, so they count for more than their share of one
_FEW = 1000  # rows; on fewer, a second step from a noisy start cost recall
_MOST_ROWS = 2048


@dataclass(frozen=True)
class AdaptedMixtures:
    model: TaskModel

    def judge(self, table: Table) -> Views:
        model = self.model
        points = model.points(features_of(table))
        rows, readings = zip(*(mixtures.surprise(mixture, points) for mixture in model.mixtures), strict=True)
        surprise = reduce(np.add, rows) / len(rows)
        views = {"mixtures": surprise}
        if model.task.numbers:
            # One wrong reading among many hardly moves the density of the whole row.
            views["mixtures-reading"] = reduce(np.add, readings)[:, : len(model.task.numbers)].max(axis=1) / len(rows)
        if model.incidents:
            views["mixtures/incident"] = np.arcsinh((surprise - mixtures.surprise(model.incidents, points)[0]) / 10)
        return views


def fit(model: TaskModel, table: Table, held: Table | None = None) -> AdaptedMixtures:
    """Mixtures fitted without noise know the rows that are `held` out too well, so their part is taken out first."""
    shared = model.mixtures
    if held is not None and not model.noisy:
        points = _points(model, held)
        shared = tuple(
            mixtures.without(mixture, _sums(mixture, points), model.bins.count / _PRESENCE) for mixture in shared
        )
    points = _points(model, table)
    steps = 1 if model.noisy and len(points) < _FEW else 2
    normal = tuple(_adapt(mixture, points, steps) for mixture in shared)
    return AdaptedMixtures(
        replace(model, mixtures=normal, incidents=_incidents(model, table, points), layers=None, trees=None)
    )


def _incidents(model: TaskModel, table: Table, normal: np.ndarray) -> Mixture | None:
    """The shared Gaussian of incidents or, where the noise hid those, one around the room's own."""
    known = np.flatnonzero(~is_normal(table))
    if model.knows_incidents >= 0.5 or not len(known) or model.whole is None:
        return model.incidents if model.knows_incidents else None
    whole, points = _adapt(model.whole, normal), model.points(features_of(thinned(table.take(known), _MOST_ROWS)))
    return mixtures.update(whole, _sums(whole, points), 0.0, 2 * points.shape[1], mean_prior=0.2)


def _points(model: TaskModel, table: Table) -> np.ndarray:
    return model.points(features_of(thinned(normal_rows(table), _MOST_ROWS)))


def _sums(mixture: Mixture, points: np.ndarray) -> Sums:
    # A far-off row counts for less, since it may be an incident that nobody labelled.
    return mixtures.contribute(mixture, points, lambda norms: 1 / np.maximum(norms / 3, 1))


def _adapt(shared: Mixture, points: np.ndarray, steps: int = 2) -> Mixture:
    """EM on the room's rows, in which the shared covariances count for as many rows as they are worth."""
    columns, mixture = points.shape[1], shared
    prior = shared.evidence.clip(columns / 2, 5 * columns + 10)
    for _ in range(steps):
        mixture = mixtures.update(mixture, _sums(mixture, points), 0.0, prior, mean_prior=8.0)
    return mixture
