"""The room's own forest, where it has labels. scikit-learn grows it, and it is kept as plain arrays."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from homeroom.campus.table import TIME, Table
from homeroom.scoring import scale
from homeroom.scoring.expert import Views, latest
from homeroom.scoring.scale import Scale

_MOST_ROWS = 8192
_MOST_LEAVES = 512


@dataclass(frozen=True)
class Forest:
    scale: Scale
    roots: np.ndarray  # (trees,) indices of nodes
    features: np.ndarray  # (nodes,), negative at a leaf
    thresholds: np.ndarray  # (nodes,)
    children: np.ndarray  # (nodes, 2): at most the threshold, and above it
    values: np.ndarray  # (nodes, outputs)

    def judge(self, table: Table) -> Views:
        x, trees = _inputs(self.scale, table), len(self.roots)
        nodes = np.tile(self.roots, len(x))
        walking = np.flatnonzero(self.features[nodes] >= 0)
        while len(walking):
            at = nodes[walking]
            nodes[walking] = at = self.children[at, (x[walking // trees, self.features[at]] > self.thresholds[at]) * 1]
            walking = walking[self.features[at] >= 0]
        votes = self.values[nodes.reshape(len(x), trees)].mean(axis=1, dtype=float)
        if table.task.kind == "anomaly":
            return {"forest/incident": np.log((votes[:, 1] + 0.02) / (votes[:, 0] + 0.02))}
        return {"forest": votes}


def fit(table: Table, trees: int, seed: int) -> Forest:
    """`table` must have a labelled row. For anomalies, a row not known to be an incident counts as normal."""
    from sklearn import config_context, tree  # slow to import, and scoring never needs it

    task = table.task
    table = latest(table if task.kind == "anomaly" else table.take(np.flatnonzero(~np.isnan(table.labels))), _MOST_ROWS)
    measure, labels = scale.fit(table), np.nan_to_num(table.labels)
    x = _inputs(measure, table)
    if task.kind == "regression":
        grower = partial(tree.ExtraTreeRegressor, min_samples_leaf=2, max_features=0.7)
        y, weights, outputs = labels.clip(-1e100, 1e100), None, np.ones((1, 1))
    else:
        classes, y, counts = np.unique(labels.astype(int), return_inverse=True, return_counts=True)
        grower, weights = partial(tree.ExtraTreeClassifier), (len(y) / len(classes) / counts)[y]
        outputs = np.eye(len(task.classes) or 2, dtype=np.float32)[classes]
    # On a room's few rows, the checks and copies of scikit-learn's own ensemble cost more than its trees.
    with config_context(skip_parameter_validation=True):
        parts = [
            grower(max_leaf_nodes=_MOST_LEAVES, random_state=state).fit(x, y, weights, check_input=False).tree_
            for state in np.random.RandomState(seed).randint(np.iinfo(np.int32).max, size=trees)
        ]
    sizes = [part.node_count for part in parts]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.concatenate([np.column_stack([part.children_left, part.children_right]) for part in parts])
    return Forest(
        measure,
        roots,
        np.concatenate([part.feature for part in parts], dtype=np.int32),
        np.concatenate([part.threshold for part in parts]),
        (children + np.repeat(roots, sizes)[:, None]).astype(np.int32),
        np.concatenate([part.value[:, 0] for part in parts], dtype=outputs.dtype) @ outputs,
    )


def _inputs(measure: Scale, table: Table) -> np.ndarray:
    """Missing values take the room's median. Where there is a time, the hour of the day is a feature too."""
    parts = [measure.standardise(table), measure.marks(table)]
    if table.task.time:
        clock = table.frame[TIME].dt
        parts.append((clock.hour() + clock.minute() / 60).to_numpy()[:, None])
    return np.nan_to_num(np.hstack(parts)).astype(np.float32)
