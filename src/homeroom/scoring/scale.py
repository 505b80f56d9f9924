"""A room's own measure of its columns, for the experts that share nothing."""

from dataclasses import dataclass

import numpy as np

from homeroom.campus.table import Coded, Table
from homeroom.models.bins import LEVELS
from homeroom.models.encoding import Encoding, compress, expand, from_quantiles
from homeroom.models.features import one_hot

_MOST_VALUES = 32  # of a category; the rarer ones share a slot


@dataclass(frozen=True)
class Scale:
    centre: np.ndarray  # (columns,)
    spread: np.ndarray  # (columns,)
    seen: np.ndarray  # (columns,) whether the room has the column
    values: tuple[tuple[str, ...], ...]  # each category's, commonest first
    reach: float = 1.0  # how many times as far as the shared models' it stays linear

    def standardise(self, table: Table) -> np.ndarray:
        """(rows, columns), NaN where missing, and in columns that the room has never had."""
        return self.compress(table.numbers)

    def compress(self, numbers: np.ndarray) -> np.ndarray:
        return np.where(self.seen, self.reach * compress(numbers, self.centre, self.reach * self.spread), np.nan)

    def restore(self, z: np.ndarray) -> np.ndarray:
        return expand(z / self.reach, self.centre, self.reach * self.spread)

    def slots(self, table: Table) -> np.ndarray:
        """(rows, categories) places in `values`; one past the last for any other value, and -1 where missing."""
        slots = np.full((len(table), len(self.values)), -1)
        for column, (given, values) in enumerate(zip(table.categories, self.values, strict=True)):
            if values:
                slots[:, column] = given.placed([values.index(v) if v in values else len(values) for v in given.values])
        return slots

    def marks(self, table: Table) -> np.ndarray:
        """(rows, any) the categories, one-hot."""
        slots = self.slots(table)
        parts = [one_hot(slots[:, [column]], len(values) + 1) for column, values in enumerate(self.values)]
        return np.hstack([np.empty((len(table), 0)), *parts])


def fit(table: Table) -> Scale:
    return _measured(table)[0]


def encoding_of(table: Table) -> Encoding:
    """As the shared models have one, but from this room's exact quantiles."""
    measure, quantiles = _measured(table)
    return from_quantiles(quantiles, measure.seen, 0.5 * measure.spread)


def _measured(table: Table) -> tuple[Scale, np.ndarray]:
    """With the (columns, LEVELS) quantiles. NumPy's functions that skip NaN are many times slower."""
    ascending = np.array(table.numbers.T, order="C").clip(-1e100, 1e100)
    ascending.sort()
    missing = np.isnan(ascending)
    counts = len(table) - missing.sum(axis=1, keepdims=True)
    ranks = np.rint(np.r_[0.01, 0.5, 0.99, LEVELS] * (counts - 1)).astype(int)
    quantiles = np.where(counts > 0, np.take_along_axis(ascending, ranks, axis=1), 0)
    low, centre, high = quantiles.T[:3, :, None]
    # A glitch must not set the spread. A column that never moved gets a small one, so that any change stands out.
    offsets = ascending.clip(np.where(high > low, low, -np.inf), np.where(high > low, high, np.inf)) - centre
    offsets[missing], counts, seen, centre = 0, np.maximum(counts[:, 0], 1), counts[:, 0] > 0, centre[:, 0]
    spread = np.sqrt(np.maximum(np.vecdot(offsets, offsets) / counts - (offsets.sum(axis=1) / counts) ** 2, 0))
    spread = np.where(spread > 1e-9 * np.abs(centre) + 1e-100, spread, 0.1 * np.abs(centre) + 0.1)
    return Scale(centre, spread, seen, tuple(map(_commonest, table.categories))), quantiles[:, 3:]


def _commonest(column: Coded) -> tuple[str, ...]:
    counts = np.bincount(column.codes + 1, minlength=len(column.values) + 1)[1:].tolist()
    ranked = sorted((-count, value) for count, value in zip(counts, column.values, strict=True) if count)
    return tuple(value for _, value in ranked[:_MOST_VALUES])
