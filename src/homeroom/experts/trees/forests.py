"""Judging by trees: the room's own forest, and the shared ones."""

from dataclasses import dataclass, replace

import numpy as np

from homeroom.campus.table import PERSON, TIME, Table
from homeroom.experts.contract import Expert
from homeroom.experts.trees import boosting, growing
from homeroom.experts.trees.growing import Trees
from homeroom.experts.trees.sharing import SHARING, SharedTrees
from homeroom.models.encoder import Encoder, Labels
from homeroom.models.shrinkage import reliability
from homeroom.scoring import scale
from homeroom.scoring.judges import FOLD, INCIDENT, Room, Views, is_normal, labelled_rows, latest
from homeroom.scoring.scale import Scale

_TREES = 64  # for anomalies twice as many, since few trees would find a rare incident
_FEW_PEOPLE, _NO_FOLD = 12, -2
_MOST_ROWS = 8192
_MOST_LEAVES = 512  # roughly, in a tree
_FEWEST = 4


@dataclass(frozen=True)
class Forest:
    scale: Scale
    trees: Trees
    weights: dict[str, float]

    def judge(self, table: Table) -> Views:
        return _view("forest", table, growing.predict(self.trees, _inputs(self.scale, table)))


@dataclass(frozen=True)
class SharedForest:
    encoder: Encoder
    trees: SharedTrees
    out_of_bag: bool  # whether to judge each row by the trees that never learnt from it

    @property
    def weights(self) -> dict[str, float]:
        return {"trees": 1.8, "boosted": 2.0, f"trees{INCIDENT}": self.encoder.knows_labels}

    def judge(self, table: Table) -> Views:
        encoder, forest, features = self.encoder, self.trees.forest, self.encoder.features(table)
        chosen = ~growing.bags(features.keys(), len(forest.roots)) if self.out_of_bag else None
        x = np.nan_to_num(encoder.points(features))
        votes = growing.predict(forest, x, chosen)
        views = _view("trees", table, encoder.label_values(votes) if table.task.kind == "regression" else votes)
        return views | ({"boosted": boosting.predict(self.trees.boosted, x)} if self.trees.boosted else {})


def _view(name: str, table: Table, votes: np.ndarray) -> Views:
    if table.task.kind == "anomaly":
        return {name + INCIDENT: np.log((votes[:, 1] + 0.02) / (votes[:, 0] + 0.02))}
    return {name: votes}


def _adapt(encoder: Encoder, state: SharedTrees, room: Room) -> SharedForest | None:
    return SharedForest(encoder, state, out_of_bag=room.held is not None) if encoder.knows_labels else None


def _fit(room: Room) -> Forest | None:
    """A fold's forest is those of the room's trees that did without its rows."""
    if not _teaches(room.pooled):
        return None
    forest, omitted = room.once(_grown)
    whole = omitted == _NO_FOLD
    roots = forest.trees.roots[omitted == room.fold[1] if room.fold else whole | ~whole.any()]
    return replace(forest, trees=replace(forest.trees, roots=roots)) if len(roots) else None


def _omitted(room: Room) -> np.ndarray:
    """(trees,) the fold that each does without. Where that is a large share of few people, others learn from all."""
    count, people = _TREES * (2 if room.table.task.kind == "anomaly" else 1), room.table.frame[PERSON].n_unique()
    if room.folds is None:
        return np.full(count, _NO_FOLD)
    return np.r_[np.full(count * (1 < people < _FEW_PEOPLE), _NO_FOLD), np.resize(np.unique(room.folds), count)]


def _teaches(table: Table) -> bool:
    return not (is_normal(table) if table.task.kind == "anomaly" else np.isnan(table.labels)).all()


def _grown(room: Room) -> tuple[Forest, np.ndarray]:
    """With the fold that each tree omits. For anomalies, a row not known to be an incident counts as normal."""
    task, table, seed = room.table.task, room.dealt, room.settings.training.seed
    incidents = int(np.sum(~is_normal(table)))
    table = latest(table if task.kind == "anomaly" else labelled_rows(table), _MOST_ROWS)
    measure, given, ones = scale.fit(table), np.nan_to_num(table.labels).clip(-1e100, 1e100), np.ones(len(table))
    centre, spread = (given.mean(), given.std() or 1.0) if task.kind == "regression" else (0.0, 1.0)
    if task.kind == "regression":
        outputs, labels = 1, Labels(np.zeros(len(table), int), (given - centre) / spread, ones)
    else:
        classes = given.astype(int)
        outputs, labels = len(task.classes) or 2, Labels(classes, ones, len(table) / np.bincount(classes)[classes])
    x, grown = _inputs(measure, table), growing.start(len(omitted := _omitted(room)), outputs)
    chosen = table.frame[FOLD].to_numpy()[:, None] != omitted
    visits, fewest = growing.at_roots(grown, chosen), max(_FEWEST, 2 * len(x) // _MOST_LEAVES)
    for _ in range(growing.DEPTH):
        grown = growing.update(grown, growing.contribute(grown, x, labels, visits, seed), x.shape[1], seed, fewest)
        if not len((visits := growing.still_open(grown, x, visits)).rows):
            break
    weights = {f"forest{INCIDENT}": float(reliability(incidents, 1))}
    roots = grown.roots[taught := chosen.any(axis=0)]
    return Forest(measure, replace(grown, roots=roots, values=centre + spread * grown.values), weights), omitted[taught]


def _inputs(measure: Scale, table: Table) -> np.ndarray:
    """Missing values take the room's median. Where there is a time, the hour of the day is a feature too."""
    parts = [measure.standardise(table), measure.marks(table)]
    if table.task.time:
        clock = table.frame[TIME].dt
        parts.append((clock.hour() + clock.minute() / 60).to_numpy()[:, None])
    return np.nan_to_num(np.hstack(parts)).astype(np.float32, order="C")


FOREST = Expert(Forest, _fit)
TREES = Expert(SharedForest, sharing=SHARING, adapt=_adapt)
