"""One room's model for one task."""

from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np

from homeroom.campus.table import GROUP, Table
from homeroom.scoring.blend import Blend
from homeroom.scoring.memory import Memory, Scores
from homeroom.scoring.panel import Judges, Panel
from homeroom.scoring.similar import SimilarRows
from homeroom.scoring.thresholds import NormalScores
from homeroom.scoring.trust import Gain


@dataclass(frozen=True)
class RoomModel:
    panel: Panel
    blend: Blend
    gain: Gain | None = None  # where it has own and shared judges, and rows to compare them on
    # The others are for anomalies.
    normal: NormalScores | None = None
    usual: SimilarRows | None = None  # the rows that reasons compare with
    memories: Judges = field(default_factory=dict)
    group_offsets: tuple[float, ...] = ()  # taken off the scores of each declared group

    @property
    def memory(self) -> Memory | None:
        return next(iter(self.memories.values()), None)

    def with_holidays(self, holidays: tuple[date, ...]) -> RoomModel:
        """Those that the settings name now, which need no new fit."""
        return replace(self, memories={name: one.with_holidays(holidays) for name, one in self.memories.items()})

    def predictions(self, table: Table) -> np.ndarray:
        """(rows, classes) probabilities, or (rows, 1) values. `table` must have a row."""
        return self.blend.sum(self.panel.judge(table))

    def scores(self, table: Table, history: Table | None) -> Scores:
        """For anomalies. `table` must have a row."""
        if self.memory:
            found = self.memory.scores(self.panel.judge, self.blend, table, history)
        else:
            oddness = self.blend.oddness(views := self.panel.judge(table))
            found = Scores(table, self.blend.score(oddness, views), views, oddness)
        return replace(found, values=found.values - self.offsets(found.table)) if self.group_offsets else found

    def offsets(self, table: Table) -> np.ndarray:
        """(rows,) A row of no known group has none."""
        groups = np.nan_to_num(table.frame[GROUP].to_numpy(), nan=-1).astype(int)
        return np.r_[self.group_offsets, 0][np.where(groups < len(self.group_offsets), groups, -1)]
