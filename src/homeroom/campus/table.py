"""One room's rows for one task, typed and laid out by the schema."""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from homeroom.campus.schema import Task
from homeroom.shelf import Fetched

LABEL = "@label"  # Float64: the class's index, 1 or 0 for an incident, or the value; null where unknown
TIME = "@time"  # Datetime in microseconds, in the campus's time zone
PERSON = "@person"  # String
DEVICE = "@device"  # String
GROUP = "@group"  # Int32: the index in `Task.groups`
_BATCH = 2**21  # cells


class Coded(NamedTuple):
    """A column of text."""

    values: list[str]
    codes: np.ndarray  # (rows,) places in `values`, and -1 where missing

    def placed(self, places: list[int]) -> np.ndarray:
        """(rows,) the place that is given for each one's value, and -1 where missing."""
        return np.array([*places, -1])[self.codes]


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
    held: pl.DataFrame | None = None  # for long tables, by feature: True where a value repeats an earlier row's reading
    failed: frozenset[tuple[str, str]] = frozenset()  # each device, else pupil, and column that gave a failure's code

    def __len__(self) -> int:
        return self.frame.height

    @cached_property
    def numbers(self) -> np.ndarray:
        """(rows, numbers), NaN where missing."""
        columns = [self.frame.get_column(number.name).to_numpy() for number in self.task.numbers]
        return np.ascontiguousarray(np.array(columns, float).reshape(len(columns), len(self)).T)

    @cached_property
    def categories(self) -> list[Coded]:
        found = []
        for category in self.task.categories:
            cells = self.frame.get_column(category.name).to_list()
            values = [value for value in dict.fromkeys(cells) if value is not None]
            codes = {None: -1} | {value: code for code, value in enumerate(values)}
            found.append(Coded(values, np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))))
        return found

    @cached_property
    def blank(self) -> np.ndarray:
        """(rows,) whether each lacks all readings."""
        blank = np.ones(len(self), bool)
        for name in self.task.feature_names:
            if not (column := self.frame.get_column(name)).has_nulls():
                return np.zeros(len(self), bool)
            blank &= column.is_null().to_numpy()
        return blank

    @property
    def fresh(self) -> Table:
        """This table with each reading in one row only: held values, also of categories, are null."""
        if self.held is None:
            return self
        once = [self.frame[held.name].set(held, None) for held in self.held.iter_columns()]
        return replace(self, frame=self.frame.with_columns(once), held=None)

    @cached_property
    def labels(self) -> np.ndarray:
        """(rows,), NaN where unknown."""
        return self.frame.get_column(LABEL).to_numpy()

    @cached_property
    def local_times(self) -> np.ndarray:
        """(rows,) microseconds since 1970 on the local clock, NaN where unknown."""
        times = self.frame.get_column(TIME)
        in_utc = getattr(times.dtype, "time_zone", None) == "UTC"
        return (times if in_utc else times.dt.replace_time_zone(None)).to_physical().to_numpy()

    @property
    def identity(self) -> str:
        """The column of `frame` that tells one person from another."""
        return PERSON if self.task.person else DEVICE

    def narrowed(self, task: Task) -> Table:
        """With only the features of `task`, which a shared model knows. The others are the room's own."""
        if (len(task.numbers), len(task.categories)) == (len(self.task.numbers), len(self.task.categories)):
            return self
        own = [name for name in self.task.feature_names if name not in task.feature_names]
        narrow = self.task.model_copy(update={"numbers": task.numbers, "categories": task.categories})
        held = None if self.held is None else self.held.drop(own)
        return Table(narrow, self.source, self.frame.drop(own), self.carried, held)

    def take(self, rows: np.ndarray | slice) -> Table:
        """The rows at these positions."""
        places = rows if isinstance(rows, slice) else pl.Series(rows.astype(np.uint32))
        carried = self.carried[places] if self.carried.width else self.carried
        held = None if self.held is None else self.held[places]
        taken = Table(self.task, self.source, self.frame[places], carried, held, self.failed)
        vars(taken).update(
            {name: vars(self)[name][rows] for name in ("numbers", "labels", "local_times") if name in vars(self)}
        )
        if "categories" in vars(self) and not isinstance(rows, slice):
            vars(taken)["categories"] = [Coded(values, codes[rows]) for values, codes in self.categories]
        return taken

    def with_numbers(self, numbers: np.ndarray) -> Table:
        """With these (rows, numbers) in place of its own."""
        columns, gaps = {column.name: column for column in self.frame.get_columns()}, np.isnan(numbers).any(axis=0)
        for number, values, has_gaps in zip(self.task.numbers, np.array(numbers.T, order="C"), gaps, strict=True):
            columns[number.name] = pl.Series(number.name, values, nan_to_null=bool(has_gaps))
        changed = replace(self, frame=pl.DataFrame(list(columns.values())))
        vars(changed)["numbers"] = numbers
        return changed

    def followed_by(self, other: Table | None) -> Table:
        """Both tables' readings in this one's columns, without what is carried or marked as held."""
        if other is None:
            return self
        both = pl.concat([self.frame, other.frame], how="diagonal")
        return Table(self.task, self.source, both[:, : self.frame.width], pl.DataFrame())


Tables = Mapping[str, Mapping[str, Table]]  # by room and task; a large campus's are fetched when asked for


def mapped(tables: Tables, work: Callable[[str, str, Table], Table], tasks: Container[str] | None = None) -> Tables:
    """`work` on the room, task and table, for these `tasks` or all. It is done whenever a table is asked for."""

    def made(room: str, task: str) -> Table:
        return work(room, task, tables[room][task])

    return {
        room: Fetched({task: partial(made, room, task) for task in own if tasks is None or task in tasks})
        for room, own in tables.items()
    }


def in_batches(tables: Tables) -> Iterator[dict[str, dict[str, Table]]]:
    """As many rooms at a time as memory should hold, in their order."""
    batch, size = {}, 0
    for room, own in tables.items():
        batch[room] = dict(own)
        size += sum(table.frame.height * table.frame.width for table in batch[room].values())
        if size >= _BATCH:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


@dataclass(frozen=True)
class Note:
    """What was left out or looks wrong, for the summary. It may hold exact counts, so it stays in its room."""

    room: str | None
    task: str | None
    text: str
