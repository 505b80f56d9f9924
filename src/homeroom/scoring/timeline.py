"""New rows in line behind their devices' remembered ones."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from homeroom.campus.table import DEVICE, PERSON, TIME, Table
from homeroom.scoring import offsets

SERIES = pl.coalesce(DEVICE, PERSON, pl.lit("")).alias("series")
HOUR, DAY = 3600, 86_400  # seconds
QUARTER = 900  # a device's first row in each quarter of an hour is its sample, on which all slow estimates rest
_NO_TIME = np.iinfo(np.int64).min  # as NumPy has it
_LONGEST_GAP = 3 * HOUR  # a longer one, such as a night or a holiday, counts as this much observed time


class Keys(NamedTuple):
    names: list[str]  # the values of `SERIES`, ascending
    series: np.ndarray  # for each row, the place of its own among them
    times: np.ndarray  # microseconds since 1970; lower than any where it has none
    timed: np.ndarray


def keys_of(*frames: pl.DataFrame) -> Keys:
    """Of one frame after another. For the few rows of a live batch, a query of polars would take many times as long."""
    names, times = list[str](), []
    for frame in frames:
        device, person, time = map(frame.get_column, (DEVICE, PERSON, TIME))
        own = device.to_list()
        names += (
            [one or other or "" for one, other in zip(own, person.to_list(), strict=True)]
            if device.has_nulls()
            else own
        )
        times.append(time.to_numpy().view(np.int64))
    ranks, joined = {name: rank for rank, name in enumerate(sorted(set(names)))}, np.concatenate(times)
    return Keys(
        list(ranks), np.fromiter(map(ranks.__getitem__, names), np.intp, len(names)), joined, joined != _NO_TIME
    )


class Timeline:
    """The rows of `past` and `table` by device and time. Arrays are in that order, unless they say (new rows, ...).

    What is worked out for a row is `kept`, and comes back with it as `past`. So a row's score is the same however the
    rows before it were split into files, and all that is known of a device is in that device's rows.
    """

    def __init__(
        self, table: Table, past: Table | None = None, unscored: Table | None = None, offset: int | None = None
    ) -> None:
        """Earlier rows for which nothing was kept are `unscored`, and count as new. See `offsets` for `offset`."""
        self.table, self.first = unscored.followed_by(table) if unscored else table, len(unscored or ())
        self._past, self._kept = past.frame if past else table.frame.clear(), dict[str, np.ndarray]()
        self._blocks: dict[tuple[int, int], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        self.all_kept: dict[str, np.ndarray] = {}  # what `kept` last gave for each name
        keys, local = keys_of(self._past, self.table.frame), self.table.local_times
        local = np.concatenate([past.local_times, local]) if past else local
        self._order = np.lexsort((keys.times, keys.series))
        self.timed, self.seconds = keys.timed[self._order], (keys.times // 10**6 * keys.timed)[self._order]
        self.local = (np.nan_to_num(local) // 10**6).astype(np.int64)[self._order]
        # A row without a time has no place in its device's series, so it stands alone.
        self.starts = is_first(keys.series[self._order], self.timed) | ~self.timed
        self.series = np.cumsum(self.starts)
        places = np.empty(len(self), np.intp)
        places[self._order] = np.arange(len(self))
        self.new = places[len(self._past) :]  # in the order of their table
        self.numbers = self._joined([number.name for number in table.task.numbers], self.table.numbers)
        self.summer = np.zeros(len(self.new), int)  # seconds by which the wall clock has changed since training
        if offset is not None:
            self.summer[self.first :] = offsets.of(table, offset) - offset
            changed = self.kept("day", self.summer[:, None], ["summer"])[:, 0]
            self.local = self.local + offset + np.nan_to_num(changed).astype(int)
        self.days = self.local // DAY

    def __len__(self) -> int:
        return len(self.series)

    @cached_property
    def samples(self) -> np.ndarray:
        """The places of the rows that are samples."""
        return np.flatnonzero(self.timed & (self.starts | is_first(self.seconds // QUARTER)))

    def blocks(self, seconds: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The samples in stretches of so many seconds on the wall clock, as far as new rows look back to them.

        Gives (blocks, any) their places, (any, count) the blocks before some new row's own, and (new rows,) which of
        those lists is each row's. The first two are filled up with -1.
        """
        if (seconds, count) not in self._blocks:
            samples = np.flatnonzero(self.starts | is_first(self.seconds // QUARTER))  # a row without a time has none
            firsts = np.flatnonzero(is_first(self.series[samples], self.local[samples] // seconds))
            asked, back = np.unique(np.searchsorted(samples[firsts], self.new, side="right") - 1, return_inverse=True)
            before = earlier(asked, self.series[samples[firsts]], count)
            needed = np.unique(before[before >= 0])
            sizes = np.diff(firsts, append=len(samples))[needed, None]
            turns = np.arange(sizes.max(initial=0))
            members = np.where(turns < sizes, samples.take(firsts[needed, None] + turns, mode="clip"), -1)
            self._blocks[seconds, count] = members, np.where(before >= 0, np.searchsorted(needed, before), -1), back
        return self._blocks[seconds, count]

    def observed(self, places: np.ndarray, least: int = 1) -> np.ndarray:
        """A clock for these ascending places, in seconds of observed time. Different devices lie far apart on it."""
        gaps = np.diff(self.seconds[places], prepend=0).clip(least, _LONGEST_GAP)
        return np.cumsum(np.where(is_first(self.series[places]), 1000 * DAY, gaps))

    def keep(self, what: str, values: np.ndarray, names: Sequence[str] | None = None) -> None:
        """Keep these (new rows, names) values with their rows. `names` default to those of the task's numbers."""
        self._kept.update(zip(self._columns(what, names), np.array(values.T, np.float32, order="C"), strict=True))

    def kept(self, what: str, values: np.ndarray, names: Sequence[str] | None = None) -> np.ndarray:
        """Keep them, and give (rows, names) them with those that were kept for the earlier rows."""
        self.keep(what, values, names)
        self.all_kept[what] = self._joined(self._columns(what, names), values.astype(np.float32))
        return self.all_kept[what]

    def recalled(self, what: str, places: np.ndarray) -> np.ndarray:
        """(places, numbers) what was kept for these rows, and NaN for new ones."""
        columns = self._columns(what, None)
        return self._joined(columns, np.full((len(self.new), len(columns)), np.nan, np.float32), places)

    def learnt(self) -> Table:
        """The new rows with what was kept for them."""
        values, rows = pl.Series(np.concatenate(list(self._kept.values()))), len(self.table)
        frame = self.table.frame.hstack([values.slice(i * rows, rows).alias(name) for i, name in enumerate(self._kept)])
        return Table(self.table.task, self.table.source, frame, pl.DataFrame())

    def _columns(self, what: str, names: Sequence[str] | None) -> list[str]:
        return [f"@{what}:{name}" for name in names or [number.name for number in self.table.task.numbers]]

    def _joined(self, columns: list[str], new: np.ndarray, places: np.ndarray | slice = slice(None)) -> np.ndarray:
        joined = np.empty((len(columns), len(self)), new.dtype)
        joined[:, len(self._past) :] = new.T
        for row, column in zip(joined, columns, strict=True):
            old = self._past.get_column(column, default=None) if len(self._past) else None
            row[: len(self._past)] = np.nan if old is None else old.to_numpy()
        return joined.T[self._order[places]]


def is_kept(column: str) -> bool:
    """Whether a history's column holds what a timeline kept."""
    return column.startswith("@") and ":" in column


def is_first(*keys: np.ndarray) -> np.ndarray:
    """Whether each place starts a run of equal keys."""
    first = np.zeros(len(keys[0]), bool)
    first[:1] = True
    for key in keys:
        first[1:] |= key[1:] != key[:-1]
    return first


def earlier(groups: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """(groups, count) the numbers of the groups just before each, latest first. -1 where the owner has no more."""
    found = groups[:, None] - np.arange(1, count + 1)
    return np.where((found >= 0) & (owners[found.clip(0)] == owners[groups, None]), found, -1)
