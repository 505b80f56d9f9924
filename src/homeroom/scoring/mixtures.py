"""The shared mixtures, adapted to the room."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from homeroom.campus.table import Table
from homeroom.models import mixtures, regimes
from homeroom.models.features import features_of
from homeroom.models.mixtures import Mixture
from homeroom.models.network import REGIMES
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
        points = model.points(features_of(table.narrowed(model.task)))
        rows, readings = zip(*(mixtures.surprise(mixture, points) for mixture in model.mixtures), strict=True)
        surprise = reduce(np.add, rows) / len(rows)
        views = {"mixtures": surprise}
        if model.task.numbers:
            # One wrong reading among many hardly moves the density of the whole row.
            views["mixtures-reading"] = reduce(np.add, readings)[:, : len(model.task.numbers)].max(axis=1) / len(rows)
        if model.incidents:
            likeness = surprise - mixtures.surprise(model.incidents, points)[0]
            views["mixtures/incident"] = np.arcsinh(likeness / 10)
            if model.lead:
                # As one more way of being odd, a lead helps where it is true, and costs little where noise made it up.
                views["mixtures-lead"] = likeness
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
    normal = tuple(_adapt(one, points, steps) if len(one.weights) > 1 else _split(one, points) for one in shared)
    return AdaptedMixtures(
        replace(model, mixtures=normal, incidents=_incidents(model, table, points), layers=None, trees=None)
    )


def _incidents(model: TaskModel, table: Table, normal: np.ndarray) -> Mixture | None:
    """The shared Gaussian of incidents, moved toward the room's own as far as noise has hidden the others'."""
    known, shared = np.flatnonzero(~is_normal(table)), model.incidents if model.glimpses_incidents else None
    if not len(known) or model.whole is None or (model.knows_incidents >= 0.5 and not model.lead):
        return shared
    if shared and model.lead:
        start, worth = shared, model.knows_incidents * shared.evidence[0]
    else:
        start, worth = _adapt(model.whole, normal), 0.0
    points = model.points(features_of(thinned(table.take(known), _MOST_ROWS).narrowed(model.task)))
    return mixtures.update(start, _sums(start, points), 0.0, 2 * points.shape[1], mean_prior=0.2 + worth)


def _points(model: TaskModel, table: Table) -> np.ndarray:
    return model.points(features_of(thinned(normal_rows(table), _MOST_ROWS).narrowed(model.task)))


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


def _split(shared: Mixture, points: np.ndarray) -> Mixture:
    """Where noise allowed only one Gaussian, the room adapts it and grows a mixture from it and its own regimes."""
    columns = points.shape[1]
    whole = mixtures.update(shared, _sums(shared, points), 0.0, shared.evidence.clip(columns / 2) / 10, mean_prior=2.0)
    centres = whole.means + regimes.start(REGIMES, columns, np.random.default_rng(0))
    for _ in range(4):
        centres = regimes.update(centres, regimes.contribute(centres, points, np.ones_like), 0.0)
    grown = mixtures.grown(whole, centres)
    return mixtures.update(grown, _sums(grown, points), 0.0, columns / 2)
