"""Trees grown from all rooms' sums. Noise would drown a node's few rows, so there are none under privacy."""

from dataclasses import dataclass, replace

import numpy as np

from homeroom.campus.schema import Task
from homeroom.experts.trees import boosting, growing
from homeroom.experts.trees.boosting import Boosted
from homeroom.experts.trees.growing import Trees
from homeroom.federation.recipe import Recipe
from homeroom.federation.release import Known, Release, Sharing
from homeroom.federation.rows import Rows
from homeroom.federation.transport import sampled
from homeroom.models.encoder import Encoder
from homeroom.models.features import dimensions
from homeroom.models.vectors import Sums

_TREES = 100
_SAMPLE = 16_384  # rows; trees gain more from further ones than the other releases do
_FEWEST_TO_SPLIT = 10


@dataclass(frozen=True)
class SharedTrees:
    forest: Trees
    boosted: Boosted | None  # for classes


def _start(encoder: Encoder, recipe: Recipe) -> SharedTrees:
    boosted = boosting.start(encoder.outputs) if encoder.task.classes else None
    return SharedTrees(growing.start(_TREES, encoder.outputs), boosted)


def _level_sums(known: Known[SharedTrees], rows: Rows) -> Sums:
    """Every level sees the same sample."""
    encoder, forest, rate = known.encoder, known.state.forest, min(1, _SAMPLE / known.encoder.bins.count)
    features = sampled(rows, rate, draw=0).features
    x, labels = np.nan_to_num(encoder.points(features)), encoder.labels(features)
    labels = labels._replace(weights=labels.weights * np.where(features.incidents, rate, 1))
    chosen = growing.bags(features.keys(), len(forest.roots)) & (labels.weights > 0)[:, None]
    return growing.contribute(forest, x, labels, growing.still_open(forest, x, growing.at_roots(forest, chosen)), 0)


def _grown(known: Known[SharedTrees], total: Sums, noise: float) -> SharedTrees:
    forest = growing.update(known.state.forest, total, dimensions(known.encoder.task), 0, _FEWEST_TO_SPLIT)
    return replace(known.state, forest=forest)


def _edges(encoder: Encoder) -> np.ndarray:
    """(dimensions, any) where boosted trees may split points: at quantiles, or between a category's codes."""
    numbers = encoder.encoding.standardise(encoder.bins.quantiles[:, 1:-1].T).T
    return np.vstack([numbers, np.full((dimensions(encoder.task) - len(numbers), numbers.shape[1]), 0.5)])


def _histograms(known: Known[SharedTrees], rows: Rows) -> Sums:
    encoder, boosted = known.encoder, known.state.boosted
    assert boosted is not None
    x = np.nan_to_num(encoder.points(rows.features))
    return boosting.contribute(boosted, x, _edges(encoder), encoder.labels(rows.features))


def _boosted(known: Known[SharedTrees], total: Sums, noise: float) -> SharedTrees:
    assert known.state.boosted is not None
    return replace(known.state, boosted=boosting.update(known.state.boosted, total, _edges(known.encoder)))


def _schedule(recipe: Recipe) -> list[Release]:
    level = Release("trees", _level_sums, _grown, rows="all", unbounded=True)
    boost = Release("boosting", _histograms, _boosted, lambda task: bool(task.classes), unbounded=True)
    return [] if recipe.privacy else [level] * growing.DEPTH + [boost] * boosting.PASSES


def _serves(task: Task, recipe: Recipe) -> bool:
    return task.label is not None and not recipe.privacy


SHARING = Sharing(SharedTrees, _start, _schedule, _serves)
