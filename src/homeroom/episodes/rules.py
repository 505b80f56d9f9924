"""What needs no training: the signs of a broken sensor, and levels that must not last."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from homeroom.campus.names import key
from homeroom.campus.quantities import converted
from homeroom.campus.schema import Number, Task
from homeroom.campus.settings import EpisodeKind, EpisodeSettings, Level, Severity
from homeroom.episodes.problems import is_among
from homeroom.episodes.spells import LONGEST_STEP, Length
from homeroom.scoring.timeline import HOUR

# The manual's page on episodes cites the guideline behind each.
LEVELS = (
    Level(column="co2", above=1500, minutes=20),
    Level(column="heart-rate", below=40, readings=3, severity="urgent"),
    Level(column="heart-rate", above=200, readings=3, severity="urgent"),
)
# What no working sensor gives: (quantity, direction, level, hours). Outdoor air has over 400 ppm of CO2, and a room
# that has been empty all night has far less than 2,500.
_IMPLAUSIBLE = (
    ("co2", 1, 2500, 20),
    ("co2", -1, 250, 3),
    ("temperature", 1, 60, 3),
    ("temperature", -1, -30, 3),
    ("humidity", 1, 100, 3),
    ("humidity", -1, 2, 3),
)
# Hours of one value. A thermometer that shows whole degrees may rest for a weekend, and so may a sensor that shows
# nothing under 400 ppm.
_FROZEN = {"co2": 120, "temperature": 96, "humidity": 96, "heart-rate": 1}
_BAND = np.log(1.1)  # stale air that stays so narrowly in place all day and night is no room's


@dataclass(frozen=True)
class Rule:
    name: str  # under which its spells are remembered
    kind: EpisodeKind
    codes: Callable[[np.ndarray], np.ndarray]  # from readings; a spell is a run of one code
    length: Length
    reason: str  # with places for the column, the peak and the hours; a limit's is its episode's to give
    direction: int = 1
    level: float | None = None
    severity: Severity = "today"


def health_rules(number: Number) -> Iterator[Rule]:
    for quantity, direction, level, hours in _IMPLAUSIBLE:
        if quantity == number.quantity:
            own, side = _in_scale(level, number), "has stayed above" if direction > 0 else "has stayed below"
            reason = f"{{column}} {side} {own:g} for {{hours}} hours, and reached {{peak}}"
            yield Rule(
                side, "implausible", partial(_beyond, direction, own), Length(hours * HOUR, 6), reason, direction
            )
    if hours := _FROZEN.get(number.quantity or "", 0):
        reason = "{column} has stayed at {peak} for {hours} hours"
        yield Rule("frozen", "stuck", np.asarray, Length(hours * HOUR, 20), reason)
    if number.quantity == "co2":
        yield Rule("frozen indoors", "stuck", _indoors, Length(12 * HOUR, 20), reason)
    for shift in (0, 0.5) if number.quantity == "co2" else ():  # what straddles one grid's line lies within the other's
        reason = "{column} has stayed near {peak} for {hours} hours"
        yield Rule(f"pinned {shift}", "stuck", partial(_band, shift), Length(24 * HOUR, 20), reason)


def level_rules(number: Number, task: Task, settings: EpisodeSettings) -> Iterator[Rule]:
    """A campus's own levels for a column replace the default ones on that side of it."""
    own = [
        level
        for level in settings.levels
        if is_among(number, (level.column,)) and key(level.task or task.name) == key(task.name)
    ]
    sides = {level.above is None for level in own}
    levels = own + [one for one in LEVELS if one.column == number.quantity and (one.above is None) not in sides]
    severity: Severity = "urgent" if number.quantity == "heart-rate" else "today"
    if number.limits:
        levels += [
            Level(column=number.name, below=number.limits[0], severity=severity),
            Level(column=number.name, above=number.limits[1], severity=severity),
        ]
    for level in levels:
        direction, side, bound = (1, "above", level.above) if level.below is None else (-1, "below", level.below)
        assert bound is not None
        yield Rule(
            f"{side} {bound} {level.minutes} {level.readings}",
            "limit",
            partial(_beyond, direction, bound),
            Length(60 * level.minutes, level.readings, LONGEST_STEP),
            "",
            direction,
            bound,
            level.severity,
        )


def singular(reason: str) -> str:
    return reason.replace("for 1 hours", "for 1 hour")


def _in_scale(level: float, number: Number) -> float:
    return float(converted(level, "°C", "°F")) if number.scale == "°F" else level


def _beyond(direction: int, level: float, values: np.ndarray) -> np.ndarray:
    return np.where(direction * values > direction * level, 1.0, np.nan)


def _indoors(values: np.ndarray) -> np.ndarray:
    return np.where(values > 500, values, np.nan)


def _band(shift: float, values: np.ndarray) -> np.ndarray:
    return np.where(values > 1000, np.floor(np.log(values.clip(1)) / _BAND + shift), np.nan)
