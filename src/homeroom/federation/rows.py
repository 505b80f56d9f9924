"""The rows that feed releases. They stay in their room's process."""

import operator
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from homeroom.campus.schema import Task
from homeroom.campus.table import GROUP, Table, Tables, in_batches
from homeroom.cores import in_chunks
from homeroom.models import validation
from homeroom.models.features import Features, features_of, has_routine
from homeroom.privacy.units import Units
from homeroom.shelf import Fetched, Shelf

Arrays = tuple[np.ndarray, ...]
_DERIVING = threading.Lock()


@dataclass(frozen=True)
class Rows:
    """One task's rows from one or more rooms, in the order of their rooms and people. Arrays have a value a row."""

    features: Features
    people: np.ndarray  # the person's number; 0 where each row is its own unit
    shares: np.ndarray  # the row's weight in its person's mean
    rooms: np.ndarray  # the room's index
    groups: np.ndarray  # the declared group's index, or -1
    keys: np.ndarray
    held_out: np.ndarray  # whether it is in the validation holdout, which only a run without privacy has
    view: tuple[Rows, slice] | None = field(default=None, init=False, repr=False)  # the rows that these are part of
    _derived: list[Any] = field(default_factory=list, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.people, self.shares, self.rooms, self.groups, self.keys, self.held_out

    def take(self, rows: np.ndarray | slice) -> Rows:
        taken = Rows(self.features.take(rows), *(array[rows] for array in self.arrays))
        vars(taken)["view"] = (self, rows) if isinstance(rows, slice) else None
        return taken

    def derived(self, work: Callable[[Rows], Arrays], *inputs: object) -> Arrays:
        """What `work` gives for each row. It is done again only when one of its other `inputs` is another object."""
        if self.view:
            return tuple(array[self.view[1]] for array in self.view[0].derived(work, *inputs))
        with _DERIVING:
            if not (self._derived and all(map(operator.is_, self._derived[1:], inputs, strict=True))):
                parts = in_chunks(lambda rows: work(self.take(rows)), len(self), 1024)
                self._derived[:] = tuple(map(np.concatenate, zip(*parts, strict=True))), *inputs
            return self._derived[0]

    def dice(self, draw: int) -> np.ndarray:
        """A number in [0, 1) for each row that changes with each draw and owes nothing to other rows."""
        turns = self.keys * (1009 + 2 * draw) + draw * 0.618034
        return turns - np.floor(turns)  # `% 1` takes ten times as long


# Each task's rows, for each range of rooms. No unit has rows in two, so the sum over all is the sum of their sums.
Batches = Mapping[range, Mapping[str, Rows]]


def no_rows(task: Task) -> Rows:
    """What a room has of a task that it lacks."""
    numbers, indices, flags = np.empty(0), np.empty(0, np.int32), np.empty(0, bool)
    slots = np.empty((0, len(task.categories)), np.int32)
    features = Features(np.empty((0, len(task.numbers))), slots, numbers, numbers, flags)
    return Rows(features, indices, numbers, indices, indices, numbers, flags)


def gather_batches(tables: Tables, units: Units | None) -> Batches:
    shelf, found, first = Shelf(), {}, 0
    for batch in in_batches(tables):
        rows = gather_campus(batch, units, first)
        size = sum(array.nbytes for own in rows.values() for array in (*own.arrays, *vars(own.features).values()))
        found[range(first, first := first + len(batch))] = shelf.put(rows, size)
    return Fetched(found)


def gather_campus(tables: Tables, units: Units | None, first: int = 0) -> dict[str, Rows]:
    """Each task's rows from these rooms, which are numbered from `first`. Without `units`, every row counts in full."""
    rows, rooms = {}, dict(enumerate(tables, first))
    for task in sorted({task for own in tables.values() for task in own}):
        having = {index: tables[room][task] for index, room in rooms.items() if task in tables[room]}
        rows[task] = gather(having, {index: units.of[rooms[index], task] for index in having} if units else None)
    return rows


def gather(tables: Mapping[int, Table], units: Mapping[int, np.ndarray] | None = None) -> Rows:
    """Join one task's `tables`, keyed by their rooms' indices. Only rows with `units` may feed a private release."""
    parts = [_part(table, room, units[room] if units else None) for room, table in tables.items()]
    features = map(np.concatenate, zip(*(vars(part.features).values() for part in parts), strict=True))
    return Rows(Features(*features), *map(np.concatenate, zip(*(part.arrays for part in parts), strict=True)))


def _part(table: Table, room: int, units: np.ndarray | None) -> Rows:
    features, ones = features_of(table.fresh), np.ones(len(table))
    keys, groups = features.keys(), table.frame[GROUP].fill_null(-1).to_numpy()
    rows = Rows(features, np.zeros(len(table), int), ones, np.full(len(table), room), groups, keys, ones == 0)
    if units is None:
        features = features if has_routine(table) else replace(features, hours=np.nan * ones)
        return replace(rows, features=features, held_out=validation.held_out(table, keys))
    rows = replace(rows, people=units).take(np.argsort(units, kind="stable")[np.sum(units < 0) :])
    if table.task.unit != "person":
        return rows
    # A person's known incidents have a mean of their own, or the normal rows would dilute them.
    cells = 2 * rows.people + rows.features.incidents
    return replace(rows, shares=1 / np.bincount(cells)[cells])
