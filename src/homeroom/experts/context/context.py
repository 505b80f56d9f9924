"""Time context: how a reading departs from the room's daily profile and from its device's level, as both move."""

import datetime
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from homeroom.campus.table import Table
from homeroom.experts.context import levels, profile, series, shoulders, tails
from homeroom.models import mixtures
from homeroom.models.mixtures import Mixture
from homeroom.scoring import offsets, scale
from homeroom.scoring.folds import each_fold
from homeroom.scoring.judges import Views, is_normal, normal_rows
from homeroom.scoring.scale import Scale
from homeroom.scoring.timeline import QUARTER, Timeline

STUCK = "context-stuck"
_RIDGE = 0.2
_REACH = 10  # readings are kept on a nearly linear scale, on which a change of level leaves the profile's shape alone
_GRAIN = 0.03  # of its usual value: the resolution of a column that has shown no finer one
_UNSURE = 1.0  # of a column's whole spread, by which its usual departure widens at a time that the room has not met
_TAKEN = 0.8  # of a device's shoulder, as its usual departure: training already holds days that ran a little high
_NOISIER = np.log(3)  # by which a device's departures must grow before that is told


@dataclass(frozen=True)
class Bearings:
    """What training must find out for a room to follow its readings. Sizes are standardised, and (columns,)."""

    met: np.ndarray  # for each slot of the profile, whether training had its hour and kind of day
    phase: float  # seconds into its slot at which the usual row came
    offset: int | None  # that times were written with, where the campus names no zone
    spellings: tuple[str, ...]  # of the times, likewise
    wander: np.ndarray  # how far devices' levels lay from the profile
    change: np.ndarray  # how far a level must move to be told
    grain: np.ndarray  # the resolution of a column that mostly stands still, else 0
    stillness: np.ndarray  # the share of values that repeated their device's last


@dataclass(frozen=True)
class Changes:
    """Lasting changes, each at the one row that tells it. Arrays are (new rows, columns)."""

    old: np.ndarray  # the standardised level before a change; NaN where there is none
    new: np.ndarray
    noisier: np.ndarray  # the log of the factor by which departures have grown; NaN where there is no change
    frozen: np.ndarray  # whether a frozen value stops raising alerts here


@dataclass(frozen=True)
class Findings:
    """What time context makes of a timeline's new rows. Arrays are (new rows, columns) unless they say otherwise."""

    views: Views
    departures: dict[str, np.ndarray]  # standardised, from what each window expects
    deviates: dict[str, np.ndarray]  # for each view, the normal deviates that are as rare as its departures
    repeats: np.ndarray  # of each value, where they count toward being stuck
    known: np.ndarray  # (new rows,) whether the room has met this hour on this kind of day
    routine: np.ndarray  # (new rows,) whether training did, and the day is of the kind that its weekday suggests
    steadied: np.ndarray  # the readings as they would be without the lasting changes since training
    changes: Changes


@dataclass(frozen=True)
class Context:
    scale: Scale
    holidays: tuple[datetime.date, ...]
    profile: np.ndarray  # (2 * SLOTS + 1, columns): working days, days off, and last for a row without a time
    tails: dict[str, np.ndarray]  # for each view, how far normal rows depart
    shape: Mixture  # one Gaussian over the scored departures from the level
    stills: np.ndarray  # (columns,) a run of repeats that is longer than any seen
    foresight: float  # from 0 to 1, how much of a usual column's variation the recent past explains
    bearings: Bearings

    def timeline(self, table: Table, past: Table | None = None, unscored: Table | None = None) -> Timeline:
        return Timeline(table, past, unscored, self.bearings.offset)

    def mean(self, level: np.ndarray) -> np.ndarray:
        """(columns,) the readings at this standardised level, averaged over the week's hours that training had."""
        days = np.r_[np.repeat([5, 2], profile.SLOTS), 0] * self.bearings.met
        return np.average(self.scale.restore(self.profile + level), axis=0, weights=days)

    def foreseen(self, line: Timeline, folds: np.ndarray) -> np.ndarray:
        """(new rows,) whether the other folds had each training row's hour and kind of day."""
        slots, found = profile.slots(line, self.holidays)[line.new], np.ones(len(folds), bool)
        for held in each_fold(folds):
            if line.timed[line.new[~held]].any():
                found[held] = profile.met(slots[~held])[slots[held]]
        return found

    def _expected(self, line: Timeline, z: np.ndarray, slots: np.ndarray, folds: np.ndarray | None) -> np.ndarray:
        at = partial(profile.at, line, slots, met=self.bearings.met, phase=self.bearings.phase)
        if folds is None:
            return at(self.profile)
        found, normal = np.empty(z.shape), is_normal(line.table)
        for held in each_fold(folds):
            rest, rows = line.new[normal & ~held], line.new[held]
            found[rows] = at(profile.fit(z[rest], slots[rest]))[rows]
        return found

    def examine(self, line: Timeline, folds: np.ndarray | None = None) -> Findings:
        """With the training rows' `folds`, each row is measured by the profile and the tails of the other folds."""
        z, slots, bearings = self.scale.compress(line.numbers), profile.slots(line, self.holidays), self.bearings
        line.keep("day", np.column_stack([line.days, slots >= profile.SLOTS])[line.new], ["number", "off"])
        new, trained = line.new, bearings.met[slots]
        residuals, z = (z - self._expected(line, z, slots, folds)).astype(np.float32), z[new]
        all_levels = line.kept("level", level := levels.levels(line, residuals, trained))
        corrections, known = profile.corrections(line, slots, residuals - all_levels, trained)
        corrections = levels.significant(corrections, self.tails["recent"][1] / 2)
        shift, usual, unknown = residuals[new] - level - corrections, self.profile[bearings.met], ~known[:, None]
        # At a time that the room has not met, anything is expected that is usual at some other time. Such a row says
        # nothing of the level, so later rows' windows take the level in its place.
        shift[~known] = (beyond := (z - level)[~known]) - beyond.clip(usual.min(axis=0), usual.max(axis=0))
        departures = series.departures(line, line.kept("residual", level + shift * ~unknown), level)
        departures = {name: one + shift * unknown for name, one in departures.items()} | {"shift": shift}
        # A reading that is ordinary at the trained level is no alert, whatever the level has done since.
        plain, sizes = residuals[new], self.tails["shift"]
        home = (np.abs(plain) < np.minimum(np.abs(shift), sizes[2])) & (np.abs(level) > sizes[1]) & ~unknown
        departures = {
            name: np.where(home & (np.abs(one) > np.abs(plain)), plain, one) for name, one in departures.items()
        }
        widening = (1 + _UNSURE / self.tails["level"][1] * unknown).astype(np.float32)
        deviates, noise = self._lately(line, {name: one / widening for name, one in departures.items()}, folds)

        repeats, frozen = self._repeats(bearings, line)
        moved = levels.significant(level, bearings.wander) * ~home + corrections * ~trained[new, None]
        still = np.abs(z - moved) < 2 * bearings.grain  # a battery's last digit is no news to any expert
        steadied = np.where(still | (moved != 0), self.scale.restore((z - moved) * ~still), line.table.numbers)
        routine = (trained & ((slots >= profile.SLOTS) == profile.is_off(line.days)))[new]
        old = levels.changes(line, "told-level", all_levels, bearings.wander, bearings.change)
        noisier = noise - levels.changes(line, "told-noise", line.kept("noise", noise), 0.0, _NOISIER)
        views, changes = self._views(deviates, repeats), Changes(old, level, noisier, frozen)
        return Findings(views, departures, deviates, repeats, known, routine, steadied, changes)

    def _lately(
        self, line: Timeline, departures: dict[str, np.ndarray], folds: np.ndarray | None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Deviates that are no larger than the device's last days make them, and the log of its noise's growth."""
        bounded = series.bounded(line, departures)
        sizes = np.abs(np.hstack([line.all_kept["long"], line.kept("short", departures["jump"])]))
        long, short = np.hsplit(np.maximum(shoulders.kept_up(line, sizes), 1e-9), 2)
        measure = (
            tails.deviates if folds is None else partial(tails.held_out, folds=folds, normal=is_normal(line.table))
        )
        deviates = {name: measure(one, self.tails[name]) for name, one in bounded.items()}
        for name, one in bounded.items():
            shoulder, base = (short, "jump") if name in ("recent", "jump") else (long, "level")
            most = np.abs(one) / shoulder * (tails.DEVIATES[1] / _TAKEN * self.tails[base][1] / self.tails[name][1])
            deviates[name] = deviates[name].clip(-most, most)
        # At a reading a minute the level's window soon takes in an incident, which the slow level has not.
        absorbed = np.abs(deviates["shift"]) > np.maximum(tails.DEVIATES[-1], 2 * np.abs(deviates["level"]))
        deviates["level"] = np.where(absorbed, deviates["shift"], deviates["level"])
        # A column that rests for most of the week has a shoulder of 0, so its noise is taken from its tail.
        ratios = self.tails["jump"][1:] / tails.DEVIATES[1:, None]
        noise = ratios.max(axis=0)
        return deviates, np.log(np.maximum(short / tails.DEVIATES[1] / noise, 1))

    def _repeats(self, bearings: Bearings, line: Timeline) -> tuple[np.ndarray, np.ndarray]:
        """The repeats that count toward being stuck, and where a value has been frozen for so long that they stop."""
        repeats = series.repeats(line)
        # A column that has taken to standing still must do so for longer.
        more = 2 * series.LEVEL * (series.stillness(line, repeats) - 2 * bearings.stillness).clip(0)
        repeats = repeats[line.new]
        frozen = (repeats == series.LEVEL) & np.isfinite(self.stills)
        frozen = line.kept("frozen", frozen & levels.frozen(line) if frozen.any() else frozen) > 0
        counted = (repeats >= np.minimum(self.stills + more, series.LEVEL)) & ~frozen[line.new]
        return repeats * counted, frozen[line.new] & ~frozen[line.new - 1]

    def _views(self, deviates: dict[str, np.ndarray], repeats: np.ndarray) -> Views:
        scores = {name: one for name, one in deviates.items() if name != "level"}
        # Unwhitened, a change that moves many readings together adds up. Whitened, one that parts them stands out.
        scores["apart"] = mixtures.whitened(self.shape, deviates["level"])[0]
        views = {f"context-{name}": np.sqrt(np.fmax(score**2, 0).sum(axis=1)) for name, score in scores.items()}
        return views | {STUCK: np.floor(repeats / self.stills).max(axis=1)}


def fit(table: Table, holidays: tuple[datetime.date, ...]) -> Context:
    normal, measure = is_normal(table), replace(scale.fit(normal_rows(table)), reach=_REACH)
    line = Timeline(table, offset=(offset := offsets.usual(table)))
    z, slots, rows = measure.compress(line.numbers), profile.slots(line, holidays), line.new[normal]
    usual, met = profile.fit(z[rows], slots[rows]), profile.met(slots)
    phase = float(np.mean(line.local[line.timed] % QUARTER))
    residuals = (z - profile.at(line, slots, usual, met, phase)).astype(np.float32)
    level = (all_levels := line.kept("level", levels.levels(line, residuals, line.timed)))[line.new]
    departures = series.departures(line, residuals, level) | {"shift": residuals[line.new] - level}
    repeats = series.repeats(line)[rows]
    stillness = np.mean(repeats > 0, axis=0)
    grain = _grain(line.numbers, measure) * (stillness > 0.5)
    departures = series.bounded(line, departures)
    sizes = {name: tails.fit(one[normal], grain) for name, one in departures.items()}
    shape = _shape(tails.deviates(departures["level"][normal], sizes["level"]))
    # A column that often stands still cannot be called stuck.
    stills = np.where(stillness < 0.2, 3 + 2 * repeats.max(axis=0), np.inf)
    foresight = 1 - np.median(sizes["recent"][1] / tails.fit(z[rows], grain)[1])
    wander = np.maximum(np.quantile(np.abs(level), 0.99, axis=0), sizes["shift"][1])
    change = np.maximum(sizes["shift"][2], 3 * levels.daily_move(line, all_levels))
    bearings = Bearings(met, phase, offset, offsets.spellings(table), wander, change, grain, stillness)
    return Context(measure, holidays, usual, sizes, shape, stills, float(np.clip(foresight, 0, 1)), bearings)


def _shape(deviates: np.ndarray) -> Mixture:
    scores, (rows, columns) = np.nan_to_num(deviates), deviates.shape
    covariance = scores.T @ scores / (rows + 1) + (_RIDGE + columns / rows) * np.eye(columns)
    return Mixture(np.ones(1), np.zeros((1, columns)), covariance[None], np.zeros(1))


def _grain(numbers: np.ndarray, measure: Scale) -> np.ndarray:
    """(columns,) the least step between two values, standardised. A count that rests at 0 has none."""
    steps = np.diff(np.sort(numbers.clip(-1e100, 1e100), axis=0), axis=0)
    least = np.min(steps, axis=0, where=steps > 0, initial=np.inf)
    return np.minimum(least, _GRAIN * np.abs(measure.centre)) / measure.spread
