"""Folds for cross-fitting, so that held-out rows are as new to the experts as tomorrow's will be."""

import numpy as np
import polars as pl

from homeroom.campus.table import PERSON, TIME, Table
from homeroom.scoring.expert import is_normal

FOLDS = 4


def folds_of(table: Table) -> np.ndarray:
    """(rows,) each row's fold: by stretch of time, else by person, else by stretches of the file dealt in turn.

    Normal rows always fall in at least two folds, given two of them.
    """
    frame, normal = table.frame, is_normal(table)
    by_time = (frame[TIME].rank("min").fill_null(1).cast(pl.Int64) - 1).to_numpy() * FOLDS // len(table)
    by_person = frame[PERSON].rank("dense").fill_null(0).to_numpy() % FOLDS
    for folds in (by_time, by_person):
        if np.bincount(folds[normal]).max() <= normal.sum() / 2:
            return folds
    return (np.cumsum(normal) - normal) * min(3 * FOLDS, normal.sum()) // normal.sum() % FOLDS
