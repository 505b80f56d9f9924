"""A batch of rows in the order of their devices and times."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from homeroom.campus.table import PERSON, TIME, Table
from homeroom.episodes.episode import UNTIMED, digest
from homeroom.scoring.timeline import keys_of

SECONDS = pl.col(TIME).dt.epoch("us") / 1e6  # since 1970


@dataclass(frozen=True)
class Rows:
    table: Table
    places: np.ndarray  # of each row in the table
    who: np.ndarray  # each row's index in `sources`
    times: np.ndarray
    clocks: np.ndarray  # the same by the campus's wall clock
    sources: list[str]  # digests
    names: list[str]  # of the devices, else of the pupils

    @classmethod
    def of(cls, table: Table, *, timed: bool) -> Rows:
        """Those with a time, or those without; but none that was emptied for want of consent."""
        keys = keys_of(table.frame)
        kept = keys.timed == timed
        if table.task.identity and keys.names[:1] == [""]:
            kept &= ~((keys.series == 0) & table.blank)
        places = np.flatnonzero(kept)
        places = places[np.lexsort((keys.times[places], keys.series[places]))]
        present, who = np.unique(keys.series[places], return_inverse=True)
        names, times = [keys.names[one] for one in present], np.full((2, len(places)), UNTIMED, float)
        if timed:
            moments, clocks = keys.times[places], table.local_times[places]
            times = np.array([moments, clocks]) / 1e6
        return cls(table, places, who, times[0], times[1], list(map(digest, names)), names)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def is_timed(self) -> bool:
        return bool(len(self)) and self.times[0] != UNTIMED

    def values(self, column: str) -> np.ndarray:
        return self.table.frame[column].to_numpy()[self.places]

    @cached_property
    def starts(self) -> np.ndarray:
        """Each source's first row."""
        return np.searchsorted(self.who, np.arange(len(self.sources)))


def person_of(table: Table, row: int) -> str:
    return digest(person) if table.task.device and (person := table.frame[PERSON][row]) else ""


def firsts(labels: np.ndarray) -> np.ndarray:
    """Whether each label differs from the one before."""
    found = np.ones(len(labels), bool)
    found[1:] = labels[1:] != labels[:-1]
    return found
