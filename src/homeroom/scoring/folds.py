"""Folds for cross-fitting, so that held-out rows are as new to the experts as tomorrow's will be."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from homeroom.campus.table import PERSON, TIME, Table
from homeroom.scoring.judges import is_normal

_MANY = 1800  # rows; experts find little odder for lacking a third of so many, unless that is a stretch of time


def folds_of(table: Table) -> tuple[np.ndarray, int]:
    """(rows,) each row's fold: by stretch of time, else by person, else by stretches of the file dealt in turn.

    Normal rows always fall in at least two folds, given two of them. The number is of the groups of rows that can be
    taken to be independent: the people, else the folds.
    """
    frame, normal = table.frame, is_normal(table)
    # Experts fitted on fewer rows find everything odder, which matters most where rows are few.
    count = 6 if len(table) < 1000 and normal.all() and table.task.kind == "anomaly" else 4
    count -= len(table) >= _MANY and table.task.kind == "anomaly" and not frame[TIME].count()
    groups = max(frame[PERSON].n_unique(), 4, count)
    for folds in _dealings(table, count):
        if np.bincount(folds[normal]).max() <= normal.sum() / 2:
            return folds, groups
    return (np.cumsum(normal) - normal) * min(3 * count, normal.sum()) // normal.sum() % count, groups


def _dealings(table: Table, count: int) -> Iterator[np.ndarray]:
    if (times := table.frame[TIME]).count():
        yield (times.rank("min").fill_null(1).cast(pl.Int64) - 1).to_numpy() * count // len(table)
    if (people := table.frame[PERSON]).count():
        yield people.rank("dense").fill_null(0).to_numpy() % count


def each_fold(folds: np.ndarray) -> list[np.ndarray]:
    """For each, (rows,) whether it holds them."""
    return [folds == fold for fold in np.unique(folds)]
