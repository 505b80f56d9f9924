"""A room's own measure of its columns, for the experts that share nothing."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from homeroom.campus.table import Table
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
        for column, (category, values) in enumerate(zip(table.task.categories, self.values, strict=True)):
            if values:
                given = table.frame[category.name]
                places = given.replace_strict(values, range(len(values)), default=len(values), return_dtype=pl.Int32)
                slots[:, column] = np.where(given.is_null(), -1, places.fill_null(-1))
        return slots

    def marks(self, table: Table) -> np.ndarray:
        """(rows, any) the categories, one-hot."""
        slots = self.slots(table)
        parts = [one_hot(slots[:, [column]], len(values) + 1) for column, values in enumerate(self.values)]
        return np.hstack([np.empty((len(table), 0)), *parts])


def fit(table: Table) -> Scale:
    numbers = table.numbers.clip(-1e100, 1e100)
    seen = ~np.isnan(numbers).all(axis=0)
    numbers = np.where(seen, numbers, 0)
    low, centre, high = _quantiles(numbers, np.array([0.01, 0.5, 0.99]))
    # A glitch must not set the spread. A column that never moved gets a small one, so that any change stands out.
    spread = np.nanstd(numbers.clip(low, high), axis=0)
    spread = np.where(high > low, spread, np.nanstd(numbers, axis=0))
    spread = np.where(spread > 1e-9 * np.abs(centre) + 1e-100, spread, 0.1 * np.abs(centre) + 0.1)
    return Scale(
        centre, spread, seen, tuple(_commonest(table.frame[category.name]) for category in table.task.categories)
    )


def encoding_of(table: Table) -> Encoding:
    """As the shared models have one, but from this room's exact quantiles."""
    measure = fit(table)
    numbers = np.where(measure.seen, table.numbers.clip(-1e100, 1e100), 0)
    return from_quantiles(_quantiles(numbers, LEVELS).T, measure.seen, 0.5 * measure.spread)


def _quantiles(numbers: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """(levels, columns) the nearest values. `np.nanquantile` takes columns in turn, and is many times slower."""
    ranks = np.rint(levels[:, None] * (np.sum(~np.isnan(numbers), axis=0) - 1)).astype(int)
    return np.take_along_axis(np.sort(numbers, axis=0), ranks, axis=0)


def _commonest(values: pl.Series) -> tuple[str, ...]:
    counts = values.drop_nulls().rename("value").value_counts().sort("count", "value", descending=[True, False])
    return tuple(counts["value"][:_MOST_VALUES])
