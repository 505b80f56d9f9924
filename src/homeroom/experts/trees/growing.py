"""Randomised trees, grown a level at a time from sums.

Each open node tries a few columns. It splits on the one whose mean differs most between its labels, at a random point
near that column's mean. Both need only the first two moments, so one pass over the rows grows every tree by a level.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from homeroom.models.encoder import Labels
from homeroom.models.vectors import Sums

DEPTH = 16  # passes; a node that is still open after them is a leaf, with its parent's value
LEAF, OPEN = -2, -1  # in place of a column
_JITTER = 0.8  # how far a threshold may lie from the mean, in the node's standard deviations
_BAG = 0.7  # the share of rows that a tree learns from, where others must be left to judge it


@dataclass(frozen=True)
class Trees:
    roots: np.ndarray  # (trees,) indices of nodes
    features: np.ndarray  # (nodes,) a column, LEAF or OPEN; the open nodes come last
    thresholds: np.ndarray  # (nodes,)
    children: np.ndarray  # (nodes, 2): at most the threshold, and above it
    values: np.ndarray  # (nodes, outputs) the share of each class, or the mean label


class Visits(NamedTuple):
    """Where rows stand in the trees."""

    rows: np.ndarray
    nodes: np.ndarray


def start(trees: int, outputs: int) -> Trees:
    return _opened(np.zeros((trees, outputs), np.float32), np.arange(trees))


def _opened(values: np.ndarray, roots: np.ndarray) -> Trees:
    nodes = len(values)
    return Trees(roots, np.full(nodes, OPEN, np.int32), np.zeros(nodes), np.zeros((nodes, 2), np.int32), values)


def bags(keys: np.ndarray, trees: int) -> np.ndarray:
    """(rows, trees) whether each tree learns from each row, from the rows' keys in [0, 1)."""
    return keys[:, None] * np.random.default_rng(0).uniform(1e3, 1e6, trees) % 1 < _BAG


def at_roots(trees: Trees, chosen: np.ndarray) -> Visits:
    """For each pair that is `chosen` among (rows, trees)."""
    tree, rows = np.nonzero(chosen.T)
    return Visits(rows, trees.roots[tree])


def descend(trees: Trees, x: np.ndarray, visits: Visits) -> Visits:
    """Take each of the (rows, columns) `x` down from where it stands, as far as its tree goes."""
    nodes, starts = visits.nodes.copy(), visits.rows * x.shape[1]
    walking = np.flatnonzero(trees.features.take(nodes) >= 0)
    at = nodes.take(walking)
    while len(walking):
        above = x.take(starts.take(walking) + trees.features.take(at)) > trees.thresholds.take(at)
        nodes[walking] = at = trees.children.take(2 * at + above)
        inner = np.flatnonzero(trees.features.take(at) >= 0)
        walking, at = walking.take(inner), at.take(inner)
    return Visits(visits.rows, nodes)


def predict(trees: Trees, x: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
    """(rows, outputs) the mean over all trees, or over those `chosen` among (rows, trees)."""
    count = len(trees.roots)
    visits = descend(trees, x, Visits(np.tile(np.arange(len(x)), count), np.repeat(trees.roots, len(x))))
    votes = trees.values.take(visits.nodes.reshape(count, len(x)), axis=0)
    return votes.mean(axis=0, dtype=float, where=True if chosen is None else chosen.T[:, :, None])


def still_open(trees: Trees, x: np.ndarray, visits: Visits) -> Visits:
    visits = descend(trees, x, visits)
    kept = np.flatnonzero(trees.features.take(visits.nodes) == OPEN)
    return Visits(visits.rows.take(kept), visits.nodes.take(kept))


def contribute(trees: Trees, x: np.ndarray, labels: Labels, visits: Visits, seed: int) -> Sums:
    """Sums for each open node, along the last axis. `visits` must be `still_open`."""
    tried, _ = _draws(trees, x.shape[1], seed)
    outputs, nodes = trees.values.shape[1], tried.shape[1]
    at, starts = visits.nodes - (len(trees.features) - nodes), visits.rows * x.shape[1]
    cells = labels.outputs.take(visits.rows) * nodes + at
    weights = labels.weights.take(visits.rows)
    values = labels.values.take(visits.rows) if outputs == 1 else None  # a class's is 1

    def by_node(terms: np.ndarray | None) -> np.ndarray:
        return np.bincount(at, terms, nodes)

    def with_labels(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their sums, and for each output those of their products with it."""
        if values is not None:
            return by_node(terms), by_node(terms * values)[None]
        found = np.bincount(cells, terms, outputs * nodes).reshape(outputs, nodes)
        return found.sum(axis=0), found

    moments, products = np.empty((2, *tried.shape)), np.empty((len(tried), outputs, nodes))
    for turn, columns in enumerate(tried):
        reading = x.take(starts + columns.take(at)).astype(float)
        moments[0, turn], products[turn] = with_labels(first := reading * weights)
        moments[1, turn] = by_node(first * reading)
    weight, label = with_labels(weights)
    sizes = np.array([by_node(None), weight, weight if values is None else by_node(weights * values**2)], dtype=float)
    return {"sizes": sizes, "labels": label.astype(float), "moments": moments, "products": products}


def update(trees: Trees, total: Sums, columns: int, seed: int, fewest: int) -> Trees:
    """Give each open node its value, and split it if it has `fewest` rows, whose labels differ."""
    tried, jitter = _draws(trees, columns, seed)
    (rows, weight, squares), first = total["sizes"], len(trees.features) - tried.shape[1]
    weight = np.maximum(weight, 1e-9)
    label, (means, mean_squares) = total["labels"] / weight, total["moments"] / weight
    variances = mean_squares - means**2
    covariances = total["products"] / weight - means[:, None] * label
    # A column that hardly varies may owe its variance to rounding.
    usable = variances > 1e-6 * (1 + means**2)
    merits = np.where(usable, np.sum(covariances**2, axis=1) / np.where(usable, variances, 1), -1)
    best = merits.argmax(axis=0), np.arange(len(rows))
    mixed = squares / weight - np.sum(label**2, axis=0) > 1e-6
    splits = (rows > fewest - 0.5) & mixed
    # Where no column that was tried varies, every row goes to the first child, which tries others.
    thresholds = np.where(usable[best], means[best] + jitter * np.sqrt(np.abs(variances[best])), 1e30)
    values = np.where(rows[:, None] > 0.5, label.T, trees.values[first:]).astype(np.float32)  # else the parent's
    eldest = len(trees.features) + 2 * (np.cumsum(splits) - 1)
    level = Trees(trees.roots, np.where(splits, tried[best], LEAF), thresholds, eldest[:, None] + np.arange(2), values)
    born = _opened(np.repeat(values[splits], 2, axis=0), trees.roots)
    grown = {
        name: np.concatenate([old[:first], getattr(level, name), getattr(born, name)], dtype=old.dtype)
        for name in ("features", "thresholds", "children", "values")
        for old in [getattr(trees, name)]
    }
    return replace(trees, **grown)


def _draws(trees: Trees, columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The (tries, open nodes) columns to try, and each node's jitter. Rooms and coordinator draw the same."""
    tries = int(np.ceil(columns**0.5 if trees.values.shape[1] > 1 else min(columns * 0.7, 2 * columns**0.5)))
    return _drawn((seed, len(trees.features)), columns, tries, np.count_nonzero(trees.features == OPEN))


@lru_cache(maxsize=4)
def _drawn(seed: tuple[int, int], columns: int, tries: int, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    return rng.integers(columns, size=(tries, nodes)), rng.uniform(-_JITTER, _JITTER, nodes)
