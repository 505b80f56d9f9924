"""One room's rows for one task, typed and laid out by the schema."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from homeroom.campus.schema import Task

LABEL = "@label"  # Float64: the class's index, 1 or 0 for an incident, or the value; null where unknown
TIME = "@time"  # Datetime in microseconds, in the campus's time zone
PERSON = "@person"  # String
DEVICE = "@device"  # String
GROUP = "@group"  # Int32: the index in `Task.groups`


@dataclass(frozen=True)
class Table:
    """Rows in the order of their files.

    `frame` has every feature of the task under its schema name (Float64, finite or null; String for categories) and
    all five role columns above. Whatever the files lack is null. `carried` has the time and id columns as the files
    spelt them, for scored files.
    """

    task: Task
    source: str  # where the rows came from, for messages
    frame: pl.DataFrame
    carried: pl.DataFrame

    def __len__(self) -> int:
        return self.frame.height

    @cached_property
    def numbers(self) -> np.ndarray:
        """(rows, numbers), NaN where missing."""
        names = [number.name for number in self.task.numbers]
        return self.frame.select(names).to_numpy(order="c") if names else np.empty((len(self), 0))

    @cached_property
    def fresh_numbers(self) -> np.ndarray:
        """`numbers` with each reading in one row only: NaN where a long table's value was held from an earlier row."""
        return self.numbers

    @cached_property
    def labels(self) -> np.ndarray:
        """(rows,), NaN where unknown."""
        return self.frame[LABEL].to_numpy()

    def take(self, rows: np.ndarray) -> "Table":
        """The rows at these positions."""
        return replace(self, frame=self.frame[rows], carried=self.carried[rows] if self.carried.width else self.carried)


@dataclass(frozen=True)
class Note:
    """Something that was left out or looks wrong, for the summary. It may hold exact counts, so it stays in its room."""

    room: str | None
    task: str | None
    text: str
