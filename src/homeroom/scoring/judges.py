"""What a judge is given, and what it offers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np
import polars as pl

from homeroom.campus.settings import Settings
from homeroom.campus.table import TIME, Table

Views = dict[str, np.ndarray]
Judging = Callable[[Table], Views]
FOLD = "@fold"
INCIDENT = "/incident"
TOWARD = "/toward"  # ends a view of oddness that comes from the known incidents


@dataclass(frozen=True)
class Room:
    """What a judge is fitted on."""

    table: Table
    settings: Settings
    others: Table | None = None  # the other rooms' rows, under the pooled method
    held: Table | None = None  # in a fold, the rows that it will judge, and that shared models have also learnt from
    fold: tuple[Room, int] | None = None  # in a fold, the whole room and the fold's number
    folds: np.ndarray | None = None  # (rows,) in the whole room, each row's fold
    _done: dict[Callable[[Room], Any], Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def pooled(self) -> Table:
        return self.table.followed_by(self.others)

    def once[T](self, work: Callable[[Room], T]) -> T:
        """`work` on the whole room, which its folds then share."""
        whole = self.fold[0] if self.fold else self
        if work not in whole._done:
            whole._done[work] = work(whole)
        return whole._done[work]

    @property
    def dealt(self) -> Table:
        """The pooled rows, with their folds in the column `FOLD`. It is -1 in rows that no fold holds out."""
        folds = np.full(len(self.pooled), -1)
        folds[: len(self.table)] = -1 if self.folds is None else self.folds
        return replace(self.pooled, frame=self.pooled.frame.with_columns(pl.Series(FOLD, folds)))


class Judge(Protocol):
    """An expert as fitted in one room. It may have `weights`, by view, for those that count for more or less than 1."""

    def judge(self, table: Table) -> Views:
        """One or more named views of the rows. A row's view owes nothing to other rows.

        For anomalies a view is (rows,), finite, and higher for stranger rows; one whose name ends in `/incident` says
        how much a row is like the known incidents. For classes it is (rows, classes) probabilities, and for regression
        (rows, 1) values.
        """


def is_of_incidents(view: str) -> bool:
    return view.endswith((INCIDENT, TOWARD))


def taken(views: Views, rows: np.ndarray | slice) -> Views:
    return {name: view[rows] for name, view in views.items()}


def is_normal(table: Table) -> np.ndarray:
    """(rows,) Known incidents are kept out of what counts as normal."""
    return ~((table.labels == 1) & (table.task.kind == "anomaly"))


def normal_rows(table: Table) -> Table:
    normal = is_normal(table)
    return table if normal.all() else table.take(np.flatnonzero(normal))


def labelled_rows(table: Table) -> Table:
    known = ~np.isnan(table.labels)
    return table if known.all() else table.take(np.flatnonzero(known))


def latest(table: Table, most: int) -> Table:
    """At most so many rows: the latest where there are times, else a sample, and known incidents first."""
    if len(table) <= most:
        return table
    times = table.frame[TIME].rank("dense").fill_null(0).to_numpy()
    order = np.lexsort((np.random.default_rng(0).random(len(table)), times))[::-1]
    usual = is_normal(table)[order]
    incidents, normal = order[~usual][: most // 2], order[usual]
    return table.take(np.sort(np.r_[incidents, normal[: most - len(incidents)]]))


def thinned(table: Table, most: int) -> Table:
    """At most so many rows, spread over the table without keeping step with any period in it."""
    if len(table) <= most:
        return table
    return table.take(_spread(len(table), most))


@lru_cache(maxsize=16)
def _spread(rows: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
