"""One room's model for one task."""

from dataclasses import dataclass

import numpy as np

from homeroom.campus.table import Table
from homeroom.cores import in_chunks
from homeroom.scoring import series
from homeroom.scoring.blend import Blend
from homeroom.scoring.context import Context
from homeroom.scoring.expert import Expert, Views, taken
from homeroom.scoring.forest import Forest, SharedForest
from homeroom.scoring.history import before, last_reports
from homeroom.scoring.mixtures import AdaptedMixtures
from homeroom.scoring.neighbours import Neighbours
from homeroom.scoring.network import TunedNetwork
from homeroom.scoring.thresholds import NormalScores

_CHUNK = 2048  # rows in memory at once


@dataclass(frozen=True)
class Experts:
    network: TunedNetwork | None = None
    mixtures: AdaptedMixtures | None = None
    neighbours: Neighbours | None = None
    forest: Forest | None = None
    context: Context | None = None
    trees: SharedForest | None = None

    def judge(self, table: Table, history: Table | None = None) -> Views:
        """`table` must have a row. Only time context sees rows together, and the `history` before them."""
        chosen = self.network, self.mixtures, self.neighbours, self.forest, self.trees
        by_row: list[Expert] = [one for one in chosen if one]

        def views_of(rows: Table) -> Views:
            return {name: view for expert in by_row for name, view in expert.judge(rows).items()}

        if len(table) <= _CHUNK:
            views = views_of(table)
        else:
            parts = in_chunks(lambda rows: views_of(table.take(rows)), len(table), _CHUNK)
            views = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return views | (self.context.judge(table, history) if self.context else {})


@dataclass(frozen=True)
class RoomModel:
    experts: Experts
    blend: Blend
    normal: NormalScores | None = None  # for anomalies
    usual: Neighbours | None = None  # for anomalies without the room's own expert: the rows that reasons compare with
    lasting: bool = False  # whether a device's last score bears on its next

    def scores(self, table: Table, history: Table | None) -> tuple[np.ndarray, Views]:
        """For anomalies. `table` must have a row."""
        echoes = last_reports(before(history, table)) if self.lasting and history else None
        both, first = (echoes.followed_by(table), len(echoes)) if echoes else (table, 0)
        views = self.experts.judge(both, history)
        scores = np.concatenate(in_chunks(lambda rows: self.blend.score(taken(views, rows)), len(both), 8 * _CHUNK))
        scores = series.lasting(both, scores) if self.lasting else scores
        return scores[first:], taken(views, slice(first, None))
