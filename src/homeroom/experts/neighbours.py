"""The distance to the room's nearest normal rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from homeroom.campus.table import Table
from homeroom.experts.contract import Expert
from homeroom.scoring import similar
from homeroom.scoring.judges import Room, Views
from homeroom.scoring.similar import SimilarRows

# Past the first two, neighbours keep an unlabelled anomaly among the stored rows from vouching for those like it.
_SHARES = (0.3, 0.2, 0.15, 0.13, 0.12, 0.1)


@dataclass(frozen=True)
class Neighbours:
    rows: SimilarRows
    lengths: np.ndarray  # (columns + marks,) what a step of 1 counts for
    shares: tuple[float, ...]  # of the nearest rows in turn, in a row's mean distance
    weights: ClassVar = {"neighbours": 1.2}

    def judge(self, table: Table) -> Views:
        points = self.rows.place(table)
        gaps = self.rows.points.take(self.rows.nearest(points, len(self.shares)).T, axis=0)
        gaps -= points
        distances = np.fmax(np.abs(gaps, out=gaps), 0, out=gaps) @ self.lengths  # NaN gives 0
        shares = self.shares[: len(gaps)]
        return {"neighbours": shares @ distances / (sum(shares) * len(self.lengths) ** 0.5)}


def _fit(room: Room) -> Neighbours | None:
    if room.table.task.kind != "anomaly":
        return None
    rows = similar.fit(room.pooled)
    z, marks = np.hsplit(rows.points, [len(rows.scale.centre)])
    # A step counts for less in a column with long tails. A category's value that the room has never seen is as odd as a
    # reading far outside its range.
    return Neighbours(rows, np.r_[9 / (np.ptp(z, axis=0) + 4), np.where(marks.any(axis=0), 1.0, 8.0)], _SHARES)


NEIGHBOURS = Expert(Neighbours, _fit)
