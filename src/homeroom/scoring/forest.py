"""Forests, where there are labels: the room's own, and the shared one."""

from dataclasses import dataclass, replace

import numpy as np

from homeroom.campus.table import TIME, Table
from homeroom.models import boosting, trees
from homeroom.models.features import features_of
from homeroom.models.task_model import TaskModel
from homeroom.models.trees import Labels, Trees
from homeroom.scoring import scale
from homeroom.scoring.expert import INCIDENT, Views, latest
from homeroom.scoring.scale import Scale

_MOST_ROWS = 8192
_MOST_LEAVES = 512  # roughly, in a tree
_FEWEST = 4


@dataclass(frozen=True)
class Forest:
    """The room's own. After `scale`, its fields are those of `Trees`."""

    scale: Scale
    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    values: np.ndarray

    def judge(self, table: Table) -> Views:
        grown = Trees(self.roots, self.features, self.thresholds, self.children, self.values)
        return _view("forest", table, trees.predict(grown, _inputs(self.scale, table)))


@dataclass(frozen=True)
class SharedForest:
    model: TaskModel
    out_of_bag: bool = False  # whether to judge each row by the trees that never learnt from it

    def judge(self, table: Table) -> Views:
        model, features = self.model, features_of(table.narrowed(self.model.task))
        assert model.trees is not None
        chosen = ~trees.bags(features.keys(), len(model.trees.roots)) if self.out_of_bag else None
        x = np.nan_to_num(model.points(features))
        votes = trees.predict(model.trees, x, chosen)
        views = _view("trees", table, model.label_values(votes) if table.task.kind == "regression" else votes)
        return views | ({"boosted": boosting.predict(model.boosted, x)} if model.boosted else {})


def _view(name: str, table: Table, votes: np.ndarray) -> Views:
    if table.task.kind == "anomaly":
        return {name + INCIDENT: np.log((votes[:, 1] + 0.02) / (votes[:, 0] + 0.02))}
    return {name: votes}


def shared(model: TaskModel, *, out_of_bag: bool) -> SharedForest:
    return SharedForest(TaskModel(model.task, model.bins, trees=model.trees, boosted=model.boosted), out_of_bag)


def fit(table: Table, count: int, seed: int) -> Forest:
    """`table` must have a labelled row. For anomalies, a row not known to be an incident counts as normal."""
    task = table.task
    table = latest(table if task.kind == "anomaly" else table.take(np.flatnonzero(~np.isnan(table.labels))), _MOST_ROWS)
    measure, given, ones = scale.fit(table), np.nan_to_num(table.labels).clip(-1e100, 1e100), np.ones(len(table))
    centre, spread = (given.mean(), given.std() or 1.0) if task.kind == "regression" else (0.0, 1.0)
    if task.kind == "regression":
        outputs, labels = 1, Labels(np.zeros(len(table), int), (given - centre) / spread, ones)
    else:
        classes = given.astype(int)
        outputs, labels = len(task.classes) or 2, Labels(classes, ones, len(table) / np.bincount(classes)[classes])
    x, grown = _inputs(measure, table), trees.start(count, outputs)
    visits = trees.at_roots(grown, np.ones((len(x), count), bool))
    fewest = max(_FEWEST, 2 * len(x) // _MOST_LEAVES)
    for _ in range(trees.DEPTH):
        sums = trees.contribute(grown, x, labels, visits, seed)
        grown = trees.update(grown, sums, x.shape[1], seed, fewest)
        if not len((visits := trees.still_open(grown, x, visits)).rows):
            break
    return Forest(measure, **vars(replace(grown, values=centre + spread * grown.values)))


def _inputs(measure: Scale, table: Table) -> np.ndarray:
    """Missing values take the room's median. Where there is a time, the hour of the day is a feature too."""
    parts = [measure.standardise(table), measure.marks(table)]
    if table.task.time:
        clock = table.frame[TIME].dt
        parts.append((clock.hour() + clock.minute() / 60).to_numpy()[:, None])
    return np.nan_to_num(np.hstack(parts)).astype(np.float32, order="C")
