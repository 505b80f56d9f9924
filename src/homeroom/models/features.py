"""A table as the arrays that the shared models read."""

import zlib
from dataclasses import dataclass
from functools import cache

import numpy as np

from homeroom.campus.schema import Category, Task
from homeroom.campus.table import TIME, Table

_FEWEST_DAYS = 5
HASHED = 32  # slots for a category whose values are not declared


@dataclass(frozen=True)
class Features:
    numbers: np.ndarray  # (rows, columns), NaN where missing
    slots: np.ndarray  # (rows, categories), each an index into the task's one-hot width; -1 where missing
    labels: np.ndarray  # (rows,), NaN where unknown
    hours: np.ndarray  # (rows,) of the week, NaN where unknown
    incidents: np.ndarray  # (rows,) whether each is a known incident

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray | slice) -> Features:
        return Features(*(array[rows] for array in vars(self).values()))

    def keys(self) -> np.ndarray:
        """(rows,) a number in [0, 1) that looks random and depends on the row alone.

        Choices made by a row's position would change for every later row when one is removed.
        """
        words = np.column_stack([np.nan_to_num(self.numbers, nan=np.pi), self.slots]).astype(float).view(np.uint64)
        mixed = np.full(len(self), 0x243F6A8885A308D3, np.uint64)  # from 0, a row of zeros would get 0
        for word in words.T:
            mixed = (mixed ^ word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        return (mixed >> np.uint64(11)) / 2.0**53


def features_of(table: Table) -> Features:
    incidents = (table.labels == 1) & (table.task.kind == "anomaly")
    return Features(table.numbers, slots_of(table), table.labels, _hours(table), incidents)


def slots_of(table: Table) -> np.ndarray:
    slots = np.empty((len(table), len(table.task.categories)), dtype=np.int32)
    first = 0
    for column, (category, given) in enumerate(zip(table.task.categories, table.categories, strict=True)):
        slots[:, column] = given.placed([first + _slot(category, value) for value in given.values])
        first += _width(category)
    return slots


def _hours(table: Table) -> np.ndarray:
    """(rows,) hours since Monday began on the local clock, NaN where the time is unknown or not read."""
    if table.task.kind != "anomaly" or not table.task.time:
        return np.full(len(table), np.nan)
    return (table.local_times / 3.6e9 + 72) % 168  # the epoch was a Thursday


def has_routine(table: Table) -> bool:
    """Whether there are enough days to tell an hour's routine from one day's weather. Not for a private release."""
    return table.frame[TIME].dt.date().drop_nulls().n_unique() >= _FEWEST_DAYS


def slot_count(task: Task) -> int:
    return sum(map(_width, task.categories))


def one_hot(slots: np.ndarray, width: int) -> np.ndarray:
    """(rows, width) from (rows, any) indices, of which -1 marks nothing."""
    marks = np.zeros((width + 1, len(slots)), dtype=np.float32)
    marks[slots.T, np.arange(len(slots))] = 1
    return marks[:width].T


def coded(task: Task, slots: np.ndarray) -> np.ndarray:
    """(rows, any) categories as coordinates: one-hot for a few values, else binary digits. NaN if missing."""
    parts, first = [np.empty((len(slots), 0))], 0
    for column, width in enumerate(map(_width, task.categories)):
        parts.append(_codes(width).take(np.maximum(slots[:, column] - first, -1), axis=0))
        first += width
    return np.hstack(parts)


@cache
def _codes(width: int) -> np.ndarray:
    """(width + 1, any) The last is for a missing value."""
    digits = np.arange(width)[:, None] >> np.arange((width - 1).bit_length()) & 1
    codes = 2 * np.eye(width) if width <= 12 else 2 * digits - 1.0
    return np.vstack([codes, np.full(codes.shape[1], np.nan)])


def dimensions(task: Task) -> int:
    """Of the space in which regimes and mixtures live: the numbers, then the coded categories."""
    return len(task.numbers) + coded(task, np.empty((0, len(task.categories)), int)).shape[1]


def _width(category: Category) -> int:
    return HASHED if category.values is None else len(category.values) + 1


def _slot(category: Category, value: str) -> int:
    if category.values is None:
        return zlib.crc32(value.casefold().encode()) % HASHED
    return category.values.index(value) if value in category.values else len(category.values)
