"""A batch of rows in the order of their devices and times."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from homeroom.campus.table import DEVICE, PERSON, TIME, Table
from homeroom.episodes.episode import UNTIMED, digest
from homeroom.scoring.timeline import SERIES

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
    def of(cls, table: Table, *, timed: bool) -> "Rows":
        """Those with a time, or those without; but none that was emptied for want of consent."""
        frame, task = table.frame, table.task
        ordered = frame.select(
            SERIES,
            time=SECONDS,
            clock=pl.col(TIME).dt.replace_time_zone(None).dt.epoch("us") / 1e6,
            place=pl.int_range(pl.len()),
        )
        kept = frame[TIME].is_not_null() == timed
        if task.identity and (nobody := frame[PERSON].is_null() & frame[DEVICE].is_null()).any():
            kept &= ~(nobody & pl.Series(table.blank))
        ordered = ordered.filter(kept).sort("series", "time", maintain_order=True)
        names = ordered["series"].unique(maintain_order=True).to_list()
        times, clocks = (ordered[name].fill_null(UNTIMED).to_numpy() for name in ("time", "clock"))
        who = ordered["series"].rle_id().to_numpy().astype(np.int64)
        return cls(table, ordered["place"].to_numpy(), who, times, clocks, list(map(digest, names)), names)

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
