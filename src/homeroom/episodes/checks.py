"""The rules applied to a batch of rows: dead, stuck and implausible sensors, levels, and hours of stale air."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from homeroom.campus.schema import Number
from homeroom.campus.settings import EpisodeSettings, Severity
from homeroom.episodes import air
from homeroom.episodes.episode import Sign
from homeroom.episodes.memory import Device, Memory
from homeroom.episodes.problems import Problems
from homeroom.episodes.rhythm import Rhythm
from homeroom.episodes.rows import Rows, person_of
from homeroom.episodes.rules import Rule, health_rules, level_rules, singular
from homeroom.episodes.spells import Found, Length, follow
from homeroom.scoring.timeline import DAY, HOUR

# A band that lies on a desk gives no pulse, so only its school hours count. A value sent on change may rest for long.
_DEAD, _DEAD_COLUMN, _DEAD_WORN, _DEAD_ON_CHANGE = (Length(hours * HOUR, 5) for hours in (1, 3, 12, 24))


@dataclass
class Checked:
    """What a batch showed."""

    explained: np.ndarray  # by row of its table: whether a limit or a broken sensor accounts for an alert there
    signs: list[Sign] = field(default_factory=list)
    tallies: list[air.Tally] = field(default_factory=list)
    void: list[air.Void] = field(default_factory=list)
    counted: dict[str, np.ndarray] = field(default_factory=dict)  # so that a row beyond two levels counts once


class Checks:
    def __init__(self, settings: EpisodeSettings, problems: Problems, memory: Memory, rhythm: Rhythm) -> None:
        self._settings, self._problems, self._memory, self._rhythm = settings, problems, memory, rhythm
        self._is_worn = rhythm.is_worn
        self._rules: dict[Number, list[Rule]] = {}  # those of health first

    def __call__(self, rows: Rows, devices: list[Device]) -> Checked:
        checked, dead = Checked(np.zeros(len(rows.table), bool)), np.zeros(len(rows), bool)
        reason = "every reading has failed or been empty for {hours} hours"
        rule = Rule("", "dead", _held, _DEAD_WORN if self._is_worn else _DEAD, reason)
        at = (
            np.flatnonzero(self._rhythm.in_school(rows.clocks))
            if self._is_worn and rows.is_timed
            else np.arange(len(rows))
        )
        for found in self._follow(rows, None, rule, at, rows.table.blank[rows.places[at]] * 1.0, checked):
            dead[found.long] = True
        numbers = rows.table.task.numbers
        co2 = next((number for number in numbers if number.quantity == "co2"), None)
        alive = at[~dead[at]]
        for number in numbers:
            self._failures(rows, devices, number, alive, checked)
            if number not in self._rules:
                self._rules[number] = [*health_rules(number), *level_rules(number, rows.table.task, self._settings)]
            if self._rules[number]:
                broken = self._values(rows, number, values := rows.values(number.name), checked)
                if number is co2 and rows.is_timed:
                    checked.tallies = air.tallies(rows, np.where(broken, np.nan, values), devices)
        return checked

    def _failures(self, rows: Rows, devices: list[Device], number: Number, at: np.ndarray, checked: Checked) -> None:
        """Of one column, while its device's others go on. A device need not have every column of its task."""
        is_whole = not rows.table.frame[number.name].has_nulls()
        for name, device in zip(rows.names, devices, strict=True):
            if number.name not in device.columns and (is_whole or (name, number.name) in rows.table.failed):
                device.columns.append(number.name)
        if is_whole and not self._memory.spells.get(f"dead/{number.name}/"):
            return
        missing = np.isnan(rows.values(number.name))
        had = np.array([number.name in device.columns for device in devices])[rows.who]
        given = np.cumsum(~missing)
        has = had | (given > (given - ~missing)[rows.starts][rows.who])
        for who in np.flatnonzero(np.bincount(rows.who[~missing & ~had])).tolist():
            devices[who].columns.append(number.name)
        length = _DEAD_ON_CHANGE if rows.table.held is not None else _DEAD_WORN if self._is_worn else _DEAD_COLUMN
        severity: Severity = "today" if number.quantity or number.limits else "note"
        rule = Rule("", "dead", _held, length, "{column} has failed or been empty for {hours} hours", severity=severity)
        list(self._follow(rows, number, rule, at, (missing & has)[at] * 1.0, checked))

    def _values(self, rows: Rows, number: Number, values: np.ndarray, checked: Checked) -> np.ndarray:
        """Returns the rows at which the sensor is known to be broken."""
        at, broken = np.flatnonzero(~np.isnan(values)), np.zeros(len(rows), bool)
        for rule in self._rules[number]:
            for found in self._follow(rows, number, rule, at, np.where(broken[at], np.nan, values[at]), checked):
                checked.explained[rows.places[found.long]] = True
                if rule.kind != "limit":
                    broken[found.long] = True
                if rule.kind != "limit" and number.quantity == "co2":
                    shift = rows.clocks[found.rows[-1]] - rows.times[found.rows[-1]]
                    first, last = (int((time + shift) // DAY) for time in (found.spell.start, found.spell.end))
                    checked.void.append(air.Void(rows.sources[found.who], first, last))
        return broken

    def _follow(
        self, rows: Rows, number: Number | None, rule: Rule, at: np.ndarray, values: np.ndarray, checked: Checked
    ) -> Iterator[Found]:
        column, is_limit = number.name if number else "", rule.kind == "limit"
        named = self._problems.of(number, rule.direction) if number and is_limit else None
        problem = (named or "limit") if is_limit else "sensor"
        if problem in ("harmless", "strong"):  # whoever set a limit on that side thinks otherwise
            problem = "limit"
        counted = checked.counted.setdefault(f"{column}/{rule.kind}", np.zeros(len(rows), bool))
        carried = self._memory.spells.setdefault(f"{rule.kind}/{column}/{rule.name}", {})
        for found in follow(rows, at, rule.codes(values), rule.direction * values, rule.length, carried):
            spell, peak = found.spell, None if rule.kind == "dead" else rule.direction * found.spell.peak
            hours = (spell.end - spell.start if rows.is_timed else spell.seconds) / HOUR
            sign = Sign(
                rule.kind,
                problem,
                rule.severity,
                rows.sources[found.who],
                found.known,
                spell.start,
                spell.end,
                singular(rule.reason.format(column=column, peak=f"{peak or 0:.6g}", hours=f"{hours:.0f}")),
                column,
                peak,
                rule.direction,
                rule.level,
                shared=is_limit and self._problems[problem].shared and not self._is_worn,
                readings=0 if rule.kind == "dead" else int((~counted[found.long]).sum()),
                rows=() if rule.kind == "dead" else rows.places[found.rows].tolist(),
                person=person_of(rows.table, int(rows.places[found.rows[-1]])),
            )
            checked.signs.append(sign)
            counted[found.long] = True
            yield found


def _held(flags: np.ndarray) -> np.ndarray:
    return np.where(flags == 1, 1.0, np.nan)
