"""Shallow trees for classes, each grown on the errors of those before it, from summed histograms.

A tree is complete, and its nodes are numbered a level at a time. A row goes from a level's i-th node to the next
level's i-th or, if it is above the threshold, as many places further on as the level has nodes.
"""

from dataclasses import dataclass

import numpy as np

from homeroom.models.encoder import Labels
from homeroom.models.softmax import log_softmax
from homeroom.models.vectors import Sums

_DEPTH = 4
_ABREAST = 3  # trees that grow at once, on the same errors
PASSES = 32 * _DEPTH
_STEP = 0.25
_LONGEST = 3.0  # of a leaf's Newton step, in log odds
_PRIOR = 15.0  # the Hessian that holds a leaf of few rows near 0


@dataclass(frozen=True)
class Boosted:
    features: np.ndarray  # (nodes, trees) a column
    thresholds: np.ndarray  # (nodes, trees)
    values: np.ndarray  # (leaves, trees, classes) log odds; 0 in the trees that are still growing, which come last
    passes: int = 0


def start(classes: int) -> Boosted:
    nodes = 2**_DEPTH - 1, _ABREAST
    return Boosted(np.zeros(nodes, np.int32), np.zeros(nodes), np.zeros((2**_DEPTH, _ABREAST, classes), np.float32))


def predict(boosted: Boosted, x: np.ndarray) -> np.ndarray:
    """(rows, classes) probabilities for the (rows, columns) `x`."""
    leaves, values = _reached(boosted, x, slice(None), _DEPTH), boosted.values.reshape(-1, boosted.values.shape[2])
    return np.exp(log_softmax((values.T @ leaves.reshape(len(values), len(x)).astype(np.float32)).T.astype(float)))


def _reached(boosted: Boosted, x: np.ndarray, trees: slice, depth: int) -> np.ndarray:
    """(nodes at that depth, trees, rows) whether each row comes to each node."""
    nodes = slice(2**depth - 1), trees
    # Both sides are rounded alike, here and in the histograms, so a value on a threshold always goes the same way.
    above = x.T.astype(np.float32, order="C")[boosted.features[nodes]] > boosted.thresholds[nodes][..., None].astype(
        "f"
    )
    reached = np.ones((1, *above.shape[1:]), bool)
    for level in range(depth):
        further = reached & above[2**level - 1 : 2 ** (level + 1) - 1]
        reached = np.concatenate([reached ^ further, further])
    return reached


def contribute(boosted: Boosted, x: np.ndarray, edges: np.ndarray, labels: Labels) -> Sums:
    """(2 * classes, open nodes, trees, tries, buckets): the gradients and then the Hessians of the rows' losses.

    The buckets lie between each column's ascending (columns, any) `edges`.
    """
    tried, buckets = _tried(boosted, len(edges)), edges.shape[1] + 1
    chances = predict(boosted, x).T
    gradients = (labels.outputs == np.arange(len(chances))[:, None]) - chances
    terms = np.vstack([gradients, chances * (1 - chances)]) * labels.weights
    slots = np.zeros(x.shape, np.intp)
    for column in np.unique(tried):
        slots[:, column] = np.searchsorted(edges[column].astype("f"), x[:, column].astype("f"))
    nodes = _reached(boosted, x, slice(-_ABREAST, None), boosted.passes % _DEPTH).argmax(axis=0).T
    tries = (nodes * _ABREAST + np.arange(_ABREAST))[..., None] * tried.shape[2] + np.arange(tried.shape[2])
    cells = tries * buckets + slots[np.arange(len(x))[:, None, None], tried.take(tries)]
    sums = [
        np.bincount(cells.ravel(), term.repeat(tried[0].size), tried.size * buckets).astype(float) for term in terms
    ]
    return {"histograms": np.reshape(sums, (len(terms), *tried.shape, buckets))}


def update(boosted: Boosted, total: Sums, edges: np.ndarray) -> Boosted:
    """Split each open node where that gains most. After the last level, give the leaves values and start new trees."""
    tried, below = _tried(boosted, len(edges)), total["histograms"].cumsum(axis=-1)
    sides = np.stack([below, below[..., -1:] - below], axis=1)[..., :-1].reshape(len(below), 2, *tried.shape[:2], -1)
    gradients, hessians = np.split(sides, 2)
    steps = gradients / (hessians + _PRIOR)
    best = np.sum(gradients * steps, axis=(0, 1)).argmax(axis=-1, keepdims=True)
    columns = np.take_along_axis(tried, best // edges.shape[1], axis=-1)[..., 0]

    features, thresholds, values = boosted.features.copy(), boosted.thresholds.copy(), boosted.values.copy()
    level = slice(len(tried) - 1, 2 * len(tried) - 1), slice(-_ABREAST, None)
    features[level], thresholds[level] = columns, edges[columns, best[..., 0] % edges.shape[1]]
    if (boosted.passes + 1) % _DEPTH:
        return Boosted(features, thresholds, values, boosted.passes + 1)
    leaves = np.take_along_axis(steps, best[None, None], axis=-1).reshape(len(steps), -1, _ABREAST)
    values[:, -_ABREAST:] = _STEP * np.moveaxis(leaves, 0, -1).clip(-_LONGEST, _LONGEST)
    new = start(len(steps))
    grown = (features, new.features), (thresholds, new.thresholds), (values, new.values)
    return Boosted(np.hstack(grown[0]), np.hstack(grown[1]), np.hstack(grown[2]), boosted.passes + 1)


def _tried(boosted: Boosted, columns: int) -> np.ndarray:
    """(open nodes, trees, tries) the columns to try. Rooms and coordinator draw the same."""
    every = np.broadcast_to(np.arange(columns), (2 ** (boosted.passes % _DEPTH), _ABREAST, columns))
    return np.random.default_rng(boosted.passes).permuted(every, axis=-1)[..., : int(np.ceil(columns**0.5))]
