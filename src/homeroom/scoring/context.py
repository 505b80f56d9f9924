"""Time context: how a reading departs from the room's daily profile and from its device's recent level."""

import datetime
from dataclasses import dataclass

import numpy as np
import polars as pl

from homeroom.campus.table import TIME, Table
from homeroom.models import mixtures
from homeroom.models.mixtures import Mixture
from homeroom.scoring import scale, series
from homeroom.scoring.expert import Views, is_normal, normal_rows
from homeroom.scoring.history import before
from homeroom.scoring.scale import Scale

_SLOTS = 96  # in a day
_RIDGE = 0.05
_LEVELS = np.array([0.8, 0.95, 0.995])
_DEVIATES = np.array([0, 1.28, 1.96, 2.81])  # what a standard normal variable's size stays under, at 0 and each level


@dataclass(frozen=True)
class Context:
    scale: Scale
    holidays: tuple[datetime.date, ...]
    profile: np.ndarray  # (2 * _SLOTS + 1, columns): working days, days off, and last for a row without a time
    tails: dict[str, np.ndarray]  # for each view, (_LEVELS + 1, columns): how far normal rows depart
    shape: Mixture  # one Gaussian over the scored departures from the level
    stills: np.ndarray  # (columns,) a run of repeats that is longer than any seen
    foresight: float  # from 0 to 1, how much of a usual column's variation the recent past explains

    def judge(self, table: Table, history: Table | None = None) -> Views:
        departures, repeats = self.departures(table, history)
        scores = {name: normal_scores(departure, self.tails[name]) for name, departure in departures.items()}
        # Unwhitened, a change that moves many readings together adds up. Whitened, one that parts them stands out.
        scores["apart"] = mixtures.whitened(self.shape, scores.pop("level"))[0]
        views = {f"context-{name}": np.linalg.norm(np.nan_to_num(score), axis=1) for name, score in scores.items()}
        return views | {"context-stuck": np.floor(repeats / self.stills).max(axis=1)}

    def departures(self, table: Table, history: Table | None) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each view's (rows, columns) standardised departures, and how often each value has repeated."""
        both = before(history, table).followed_by(table) if history else table
        z = self.scale.standardise(both)
        return series.departures(both, z, z - self.profile[_slots(both, self.holidays)], len(both) - len(table))


def fit(table: Table, holidays: tuple[datetime.date, ...]) -> Context:
    normal = is_normal(table)
    measure = scale.fit(normal_rows(table))
    z, slots = measure.standardise(table), _slots(table, holidays)
    profile = _profile(z[normal], slots[normal])
    departures, repeats = series.departures(table, z, z - profile[slots])
    tails = {name: _tails(departure[normal]) for name, departure in departures.items()}
    scores, columns = np.nan_to_num(normal_scores(departures["level"][normal], tails["level"])), z.shape[1]
    covariance = scores.T @ scores / (len(scores) + 1) + (_RIDGE + columns / len(scores)) * np.eye(columns)
    shape = Mixture(np.ones(1), np.zeros((1, columns)), covariance[None], np.zeros(1))
    # A column that often stands still cannot be called stuck.
    stills = np.where(np.mean(repeats[normal] > 0, axis=0) < 0.2, 3 + 2 * repeats[normal].max(axis=0), np.inf)
    foresight = 1 - np.median(tails["recent"][1] / _tails(z[normal])[1])
    return Context(measure, holidays, profile, tails, shape, stills, float(np.clip(foresight, 0, 1)))


def normal_scores(departures: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """Each departure as the normal deviate that is as rare, so that a column's routine bursts count for little."""
    sizes = np.abs(departures)
    inside = np.column_stack([np.interp(size, tail, _DEVIATES) for size, tail in zip(sizes.T, tails.T, strict=True)])
    return np.sign(departures) * (inside + _DEVIATES[-1] * np.log(np.maximum(sizes / tails[-1], 1)))


def _tails(departures: np.ndarray) -> np.ndarray:
    levels = np.minimum(_LEVELS, 1 - 2 / max(len(departures), 4))
    sizes = np.quantile(np.abs(np.nan_to_num(departures)), levels, axis=0)
    return np.vstack([np.zeros(departures.shape[1]), sizes]) + 0.02 * _DEVIATES[:, None]


def _slots(table: Table, holidays: tuple[datetime.date, ...]) -> np.ndarray:
    """(rows,) the quarter of an hour on the local clock, counted on past a day's last for days off."""
    time = pl.col(TIME).dt
    off = (time.weekday() > 5) | time.date().is_in(pl.Series(holidays, dtype=pl.Date).implode())
    slot = (time.hour().cast(pl.Int32) * 60 + time.minute()) * _SLOTS // 1440 + off * _SLOTS
    return table.frame.select(slot.fill_null(2 * _SLOTS)).to_series().to_numpy()


def _profile(z: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Medians by hour, then by quarter, then by kind of day. Each refines the last as far as its rows allow."""
    every, profile = np.arange(2 * _SLOTS), np.zeros((2 * _SLOTS + 1, z.shape[1]))
    z, slots = z[slots < 2 * _SLOTS], slots[slots < 2 * _SLOTS]
    for cells in (every % _SLOTS // 4, every % _SLOTS, every // 4, every):
        profile[:-1] += _effects(z - profile[slots], cells[slots])[cells]
    return profile


def _effects(rests: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """(2 * _SLOTS, columns) each cell's median, shrunk by as much of the medians' spread as chance explains."""
    groups = pl.DataFrame(rests, orient="row").fill_nan(None).group_by(cell=pl.Series(cells))
    found = groups.agg(pl.all().median().fill_null(0), pl.all().count().name.suffix("n")).to_numpy()
    medians, counts = np.zeros((2, 2 * _SLOTS, rests.shape[1]))
    medians[found[:, 0].astype(int)], counts[found[:, 0].astype(int)] = np.hsplit(found[:, 1:], 2)
    filled = np.count_nonzero(counts, axis=0)
    spare = counts.sum(axis=0) - filled
    # Of one row, from the mean distance. Cells of a single row cannot tell chance from pattern.
    chance = 2.5 * (np.nansum(np.abs(rests - medians[cells]), axis=0) / np.maximum(spare, 1)) ** 2
    pattern = np.maximum((counts * medians**2).sum(axis=0) - filled * chance, 0) / np.maximum(counts.sum(axis=0), 1)
    worth = counts * pattern * (spare >= filled / 2)
    return medians * worth / (worth + chance + 1e-12)
