"""Hours of stale air, by which rooms can be ranked."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from homeroom.episodes.memory import Device
from homeroom.episodes.rows import Rows, firsts
from homeroom.scoring.timeline import DAY, HOUR

LEVELS = (1000, 1500)  # ppm of CO2
_AFTER_A_PAUSE = 900  # seconds that the first reading stands for


class Tally(NamedTuple):
    """Of one sensor on one day since 1970."""

    source: str
    day: int
    measured: float  # hours
    above_1000: float
    above_1500: float


class Void(NamedTuple):
    """The days on which a sensor was broken, whose tallies do not count."""

    source: str
    first: int
    last: int

    def covers(self, tally: Tally) -> bool:
        return tally.source == self.source and self.first <= tally.day <= self.last


def tallies(rows: Rows, values: np.ndarray, devices: list[Device]) -> list[Tally]:
    """A reading stands for the time since its device's last one. `values` are NaN where none counts."""
    at = np.flatnonzero(~np.isnan(values))
    who, days, values = rows.who[at], (rows.clocks[at] // DAY).astype(int), values[at]
    if not len(at):
        return []
    steps = np.diff(rows.times[at], prepend=0.0)
    new = firsts(who)
    steps[new] = rows.times[at][new] - [devices[one].last_co2 for one in who[new]]
    for one, time in zip(who[new], rows.times[at][np.append(new[1:], True)].tolist(), strict=True):
        devices[one].last_co2 = max(devices[one].last_co2, time)
    hours = hours_of(steps)
    starts = np.flatnonzero(new | firsts(days))
    sums = [np.add.reduceat(hours * (values > level), starts).tolist() for level in (-np.inf, *LEVELS)]
    return [
        Tally(rows.sources[one], *rest) for one, *rest in zip(who[starts], days[starts].tolist(), *sums, strict=True)
    ]


def hours_of(steps: np.ndarray) -> np.ndarray:
    """For which readings stand, from the seconds since the one before each."""
    return np.where(steps > HOUR + _AFTER_A_PAUSE, _AFTER_A_PAUSE, steps.clip(0)) / HOUR


def ranking(by_room: Iterable[tuple[str, Tally]]) -> pl.DataFrame:
    """Worst first. On each day a room has the hours of its worst working sensor."""
    names = ("hours_measured", *(f"hours_above_{level}" for level in LEVELS))
    schema = {"room": pl.String, "source": pl.String, "day": pl.Int64} | dict.fromkeys(names, pl.Float64)
    daily = pl.DataFrame([(room, *tally) for room, tally in by_room], schema, orient="row")
    daily = daily.group_by("room", "source", "day").sum().group_by("room", "day").agg(pl.col(names).max())
    rooms = daily.group_by("room").agg(pl.col(names).sum().round(2))
    return rooms.sort(names[2], names[1], "room", descending=[True, True, False])
