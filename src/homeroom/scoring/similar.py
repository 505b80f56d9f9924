"""The room's normal rows, and the search for those most like a new one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from homeroom.campus.table import Table
from homeroom.scoring import scale
from homeroom.scoring.judges import normal_rows, thinned
from homeroom.scoring.scale import Scale

_MOST_ROWS = 2048
_BLOCK = 128  # rows whose distances fit in the processor's cache


@dataclass(frozen=True)
class SimilarRows:
    scale: Scale
    points: np.ndarray  # (rows, columns + marks) standardised, with no value missing

    def place(self, table: Table) -> np.ndarray:
        z = self.scale.standardise(table)
        return np.hstack([z, self.scale.marks(table)]) if self.scale.values else z

    def nearest(self, points: np.ndarray, count: int) -> np.ndarray:
        """(rows, count) the nearest stored rows, judged on the values that each point has."""
        missing = np.isnan(points)
        ones = np.ones((len(points), 1))
        parts = [np.where(missing, 0, points), ones, missing] if missing.any() else [points, ones]
        queries = np.concatenate(parts, axis=1, dtype=np.float32)
        terms = self._terms[: queries.shape[1]]
        found = np.empty((min(count, len(self.points)), len(points)), dtype=np.intp)
        for first in range(0, len(points), _BLOCK):
            distances = queries[first : first + _BLOCK] @ terms
            starts = np.arange(0, distances.size, len(self.points))
            for best in found[:, first : first + _BLOCK]:
                distances.put(distances.argmin(axis=1, out=best) + starts, np.inf)
        return found.T

    @cached_property
    def _terms(self) -> np.ndarray:
        """What a point, 1 and its gaps multiply to give its squared distances, less its own squared length."""
        squares = self.points**2
        terms = np.hstack([-2 * self.points, squares.sum(axis=1, keepdims=True), -squares])
        return np.ascontiguousarray(terms.T, dtype=np.float32)


def fit(table: Table) -> SimilarRows:
    measure = scale.fit(normal := thinned(normal_rows(table), _MOST_ROWS))
    return SimilarRows(measure, np.hstack([np.nan_to_num(measure.standardise(normal)), measure.marks(normal)]))
