"""The room's own nearest neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from homeroom.campus.table import Table
from homeroom.scoring import scale
from homeroom.scoring.expert import Views, normal_rows, thinned
from homeroom.scoring.scale import Scale

_MOST_ROWS = 2048
# Past the first two, neighbours keep an unlabelled anomaly among the stored rows from vouching for those like it.
_SHARES = (0.3, 0.2, 0.15, 0.13, 0.12, 0.1)
_BLOCK = 128  # rows whose distances fit in the processor's cache


@dataclass(frozen=True)
class Neighbours:
    scale: Scale
    points: np.ndarray  # (rows, columns + marks) normal rows, standardised, with no value missing
    lengths: np.ndarray  # (columns + marks,) what a step of 1 counts for
    shares: tuple[float, ...] = (0.5, 0.5)  # of the nearest rows in turn, in a row's mean distance

    def judge(self, table: Table) -> Views:
        points = self.place(table)
        gaps = self.points.take(self.nearest(points, len(self.shares)).T, axis=0)
        gaps -= points
        distances = np.fmax(np.abs(gaps, out=gaps), 0, out=gaps) @ self.lengths  # NaN gives 0
        shares = self.shares[: len(gaps)]
        return {"neighbours": shares @ distances / (sum(shares) * len(self.lengths) ** 0.5)}

    def place(self, table: Table) -> np.ndarray:
        z = self.scale.standardise(table)
        return np.hstack([z, self.scale.marks(table)]) if self.scale.values else z

    def nearest(self, points: np.ndarray, count: int) -> np.ndarray:
        """(rows, count) the nearest stored rows, judged on the values that each point has."""
        missing = np.isnan(points)
        parts = [np.where(missing, 0, points), np.ones((len(points), 1)), missing]
        queries = np.concatenate(parts if missing.any() else parts[:2], axis=1, dtype=np.float32)
        terms = self._terms[: queries.shape[1]]
        found = np.empty((len(points), min(count, len(self.points))), dtype=np.intp)
        for first in range(0, len(points), _BLOCK):
            distances = queries[first : first + _BLOCK] @ terms
            rows = np.arange(len(distances))
            for turn in range(found.shape[1]):
                found[first : first + _BLOCK, turn] = best = distances.argmin(axis=1)
                distances[rows, best] = np.inf
        return found

    @cached_property
    def _terms(self) -> np.ndarray:
        """What a point, 1 and its gaps multiply to give its squared distances, less its own squared length."""
        squares = self.points**2
        terms = np.hstack([-2 * self.points, squares.sum(axis=1, keepdims=True), -squares])
        return np.ascontiguousarray(terms.T, dtype=np.float32)


def fit(table: Table) -> Neighbours:
    normal = thinned(normal_rows(table), _MOST_ROWS)
    measure = scale.fit(normal)
    z, marks = np.nan_to_num(measure.standardise(normal)), measure.marks(normal)
    # A step counts for less in a column with long tails. A category's value that the room has never seen is as odd as a
    # reading far outside its range.
    lengths = np.r_[9 / (np.ptp(z, axis=0) + 4), np.where(marks.any(axis=0), 1.0, 8.0)]
    return Neighbours(measure, np.hstack([z, marks]), lengths, _SHARES)
