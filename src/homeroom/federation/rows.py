"""The rows that feed releases. They stay in their room's process."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from homeroom.campus.schema import Task
from homeroom.campus.table import GROUP, Table
from homeroom.models import clock, sparing
from homeroom.models.features import Features, features_of
from homeroom.privacy.units import Shares


@dataclass(frozen=True)
class Rows:
    """One task's rows from one or more rooms. Each array has a value for each row."""

    features: Features
    shares: np.ndarray  # of the unit's bound
    rooms: np.ndarray  # the room's index
    groups: np.ndarray  # the declared group's index, or -1
    keys: np.ndarray
    spared: np.ndarray  # whether the denoiser is never taught the row

    def __len__(self) -> int:
        return len(self.shares)

    def take(self, rows: np.ndarray | slice) -> "Rows":
        features, *arrays = vars(self).values()
        return Rows(features.take(rows), *(array[rows] for array in arrays))

    def dice(self, draw: int) -> np.ndarray:
        """A number in [0, 1) for each row that changes with each draw and owes nothing to other rows."""
        turns = self.keys * (1009 + 2 * draw) + draw * 0.618034
        return turns - np.floor(turns)  # `% 1` takes ten times as long


def no_rows(task: Task) -> Rows:
    """What a room has of a task that it lacks."""
    numbers, indices = np.empty(0), np.empty(0, np.int32)
    slots = np.empty((0, len(task.categories)), np.int32)
    features = Features(np.empty((0, len(task.numbers))), slots, numbers, numbers)
    return Rows(features, numbers, indices, indices, numbers, np.empty(0, bool))


def gather_campus(tables: Mapping[str, Mapping[str, Table]], shares: Shares | None) -> dict[str, Rows]:
    """Each task's rows from all rooms. Without `shares`, every row counts in full."""
    rows, rooms = {}, list(tables)
    for task in sorted({task for own in tables.values() for task in own}):
        having = {index: tables[room][task] for index, room in enumerate(rooms) if task in tables[room]}
        rows[task] = gather(having, {index: shares.of[rooms[index], task] for index in having} if shares else None)
    return rows


def gather(tables: Mapping[int, Table], shares: Mapping[int, np.ndarray] | None = None) -> Rows:
    """Join one task's `tables`, keyed by their rooms' indices, leaving out rows whose share is 0.

    Only rows with `shares` may feed a private release.
    """
    parts = [_part(table, room, shares[room] if shares else None) for room, table in tables.items()]
    features, *arrays = zip(*(vars(part).values() for part in parts), strict=True)
    joined = map(np.concatenate, zip(*(vars(part).values() for part in features), strict=True))
    rows = Rows(Features(*joined), *map(np.concatenate, arrays))
    return rows if rows.shares.all() else rows.take(rows.shares > 0)


def _part(table: Table, room: int, shares: np.ndarray | None) -> Rows:
    features = features_of(table.fresh)
    keys, spared = features.keys(), np.zeros(len(table), bool)
    if shares is None:
        shares, spared = np.ones(len(table)), sparing.spared(table, keys)
        if not clock.has_routine(table):
            features = replace(features, hours=np.full(len(table), np.nan))
    return Rows(features, shares, np.full(len(table), room), table.frame[GROUP].fill_null(-1).to_numpy(), keys, spared)
