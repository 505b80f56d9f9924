"""One room's model for one task."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl

from homeroom.campus.table import TIME, Table
from homeroom.cores import in_chunks
from homeroom.scoring import following, series
from homeroom.scoring.blend import Blend
from homeroom.scoring.context import Context, Findings
from homeroom.scoring.expert import Expert, Views, taken
from homeroom.scoring.following import Following, Lingering
from homeroom.scoring.forest import Forest, SharedForest
from homeroom.scoring.history import before
from homeroom.scoring.mixtures import AdaptedMixtures
from homeroom.scoring.neighbours import Neighbours
from homeroom.scoring.network import TunedNetwork
from homeroom.scoring.thresholds import NormalScores
from homeroom.scoring.timeline import Timeline

_CHUNK = 2048  # rows in memory at once


@dataclass(frozen=True)
class Experts:
    network: TunedNetwork | None = None
    mixtures: AdaptedMixtures | None = None
    neighbours: Neighbours | None = None
    forest: Forest | None = None
    context: Context | None = None
    trees: SharedForest | None = None

    def judge(self, table: Table) -> Views:
        """The views of the experts that see each row by itself. `table` must have a row."""
        chosen = self.network, self.mixtures, self.neighbours, self.forest, self.trees
        by_row: list[Expert] = [one for one in chosen if one]

        def views_of(rows: Table) -> Views:
            return {name: view for expert in by_row for name, view in expert.judge(rows).items()}

        if len(table) <= _CHUNK:
            return views_of(table)
        parts = in_chunks(lambda rows: views_of(table.take(rows)), len(table), _CHUNK)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def judge_in_context(self, line: Timeline, found: Findings, first: int = 0) -> Views:
        """All views of the new rows from `first` on. The other experts see them without their lasting changes."""
        rows = slice(first, None)
        views = Experts(self.network, self.mixtures, self.neighbours).judge(steadied(line, found, rows))
        if self.forest or self.trees:  # a known incident stays one however long it lasts
            views |= Experts(forest=self.forest, trees=self.trees).judge(line.table.take(rows))
        if self.network and self.network.timed:
            views["network"] *= found.routine[rows]
        return views | taken(found.views, rows)


@dataclass(frozen=True)
class Scores:
    """Of anomalies, for each row of `table`. With time context those are the new rows of `line`."""

    table: Table
    values: np.ndarray
    views: Views
    oddness: Views  # what each view adds to the score
    line: Timeline | None = None
    found: Findings | None = None
    lingering: Lingering | None = None

    @property
    def first(self) -> int:
        """How many rows at the start were scored only as context."""
        return self.line.first if self.line else 0


@dataclass(frozen=True)
class RoomModel:
    experts: Experts
    blend: Blend
    normal: NormalScores | None = None  # for anomalies
    usual: Neighbours | None = None  # for anomalies without the room's own expert: the rows that reasons compare with
    lasting: bool = False  # whether a device's last score bears on its next
    following: Following | None = None  # with time context: how the scores follow the readings

    def with_holidays(self, holidays: tuple[date, ...]) -> "RoomModel":
        """Those that the settings name now, which need no new fit."""
        context = self.experts.context
        if context is None or context.holidays == holidays:
            return self
        return replace(self, experts=replace(self.experts, context=replace(context, holidays=holidays)))

    def scores(self, table: Table, history: Table | None) -> Scores:
        """For anomalies. `table` must have a row."""
        if (context := self.experts.context) is None:
            views = self.experts.judge(table)
            oddness = self.blend.oddness(views)
            return Scores(table, self.blend.score(oddness, views), views, oddness)
        line = context.timeline(table, *before(history, table))
        found = context.examine(line)
        views = self.experts.judge_in_context(line, found)
        if self.following:
            odd = following.oddness(self.blend, line, views, found.known)
            values, lingering = self.following.scores(self.blend, line, odd, views)
            return Scores(line.table, values, views, odd, line, found, lingering)
        values = self.blend.score(odd := self.blend.oddness(views), views)
        blended = line.kept("score", values[:, None], ["blended"])[:, 0]
        return Scores(line.table, series.lasting(line, blended) if self.lasting else values, views, odd, line, found)


def steadied(line: Timeline, found: Findings, rows: np.ndarray | slice) -> Table:
    """These new rows as they would be without the lasting changes, and the change of clocks, since training."""
    table, numbers, summer = line.table.take(rows), found.steadied[rows], line.summer[rows]
    moved = np.flatnonzero(((numbers != table.numbers) & ~np.isnan(numbers)).any(axis=0))
    columns = [pl.Series(table.task.numbers[column].name, numbers[:, column], nan_to_null=True) for column in moved]
    if summer.any():
        columns.append(table.frame[TIME] + pl.Series(summer * 10**6).cast(pl.Duration("us")))
    return replace(table, frame=table.frame.with_columns(columns)) if columns else table
