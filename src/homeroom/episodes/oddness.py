"""The signs in a model's alerts: what is unusual, and what has changed for good."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from homeroom.campus.schema import Number
from homeroom.campus.settings import Severity
from homeroom.campus.table import Table
from homeroom.episodes.episode import UNTIMED, Sign, digest
from homeroom.episodes.problems import Problems
from homeroom.episodes.rows import SECONDS, person_of
from homeroom.experts.context import changes
from homeroom.scoring.timeline import SERIES

_NUMBER = r"(-?[\d.]+(?:e[+-]?\d+)?)"
_DEPARTURE = re.compile(
    rf"(.+?) (?:(?:is|was) {_NUMBER} \(expected about {_NUMBER}\)|has stayed at {_NUMBER} |is {_NUMBER}, a rare)", re.S
)
_CHANGE = re.compile(rf".* from about {_NUMBER} to about {_NUMBER}", re.S)
_TOLD = re.compile(changes.TOLD)
_CATEGORY = re.compile(r' is ".*"\)', re.S)  # a reason's quoted values, which may be names


class Judged(NamedTuple):
    """A model's verdicts on a table."""

    frame: pl.DataFrame
    threshold: float
    opening: float  # the score above which an alert is worth sending


class _Reading(NamedTuple):
    problem: str
    number: Number
    value: float
    direction: int
    severity: Severity
    is_far: bool = False  # from what was expected: twice or half as much


def unusual(
    table: Table, judged: Judged, explained: np.ndarray, problems: Problems, *, is_worn: bool
) -> Iterator[Sign]:
    """A sign for each alert but those in rows that a limit or a broken sensor has `explained`."""
    frame, numbers = judged.frame, {number.name: number for number in table.task.numbers}
    rows = np.flatnonzero((frame["alert"].to_numpy() == 1) & ~explained)
    for (row, time, source), score, text in zip(
        _whose(table, rows), frame["score"][rows], frame["reason"][rows], strict=True
    ):
        parts = [part for part in text.split("; ") if not _TOLD.search(part)] or [text]
        readings = (reading for part in parts if (reading := _reading(part, numbers, problems)))
        told = min(readings, key=lambda one: _precedence(one, problems), default=None)
        problem = problems[told.problem if told else "unusual"]
        yield Sign(
            "unusual",
            told.problem if told else "unusual",
            (told or problem).severity if score > judged.opening else "note",
            source,
            time,
            time,
            time,
            "; ".join(parts),
            told.number.name if told else "",
            told.value if told else None,
            told.direction if told else 0,
            strength=score - judged.threshold,
            shared=problem.shared and not (is_worn and told and told.number.quantity),
            readings=1,
            rows=(row,),
            person=person_of(table, row),
        )


def changed(table: Table, judged: Judged, problems: Problems) -> Iterator[Sign]:
    told, numbers = changes.among(judged.frame["reason"], table.task), {one.name: one for one in table.task.numbers}
    for (_, time, source), (_, column, reason) in zip(
        _whose(table, np.array([one.row for one in told], int)), told, strict=True
    ):
        problem, severity, new = "changed", problems["changed"].severity, None
        if levels := _CHANGE.fullmatch(reason):
            old, new = map(float, levels.groups())
            named = problems.of(numbers[column], 1 if new > old else -1)
            if named and (graver := problems.severity(named, numbers[column], new)) != "note":
                problem, severity = named, graver
        yield Sign("changed", problem, severity, source, time, time, time, reason, column, new, shared=True)


def discreet(reason: str) -> str:
    """Without the values of categories."""
    return _CATEGORY.sub(" has a value that is new to this room", reason)


def _precedence(reading: _Reading, problems: Problems) -> tuple[bool, bool, float]:
    """Of readings that lie far out, a cause goes before its effects. Otherwise the one that was named first does."""
    order = problems.order(reading.problem) if reading.is_far else math.inf
    return reading.severity == "note", reading.problem == "unusual", order


def _whose(table: Table, rows: np.ndarray) -> list[tuple[int, float, str]]:
    if not len(rows):
        return []
    times, series = table.frame[rows].select(SECONDS.fill_null(UNTIMED), SERIES)
    return list(zip(rows.tolist(), times, map(digest, series), strict=True))


def _reading(part: str, numbers: dict[str, Number], problems: Problems) -> _Reading | None:
    if not (found := _DEPARTURE.match(part)) or (number := numbers.get(found[1])) is None:
        return None
    value = float(found[2] or found[4] or found[5])
    if found[3] is None:  # it has no direction, and does no harm where neither side would
        sides = [problem for direction in (1, -1) if (problem := problems.of(number, direction))]
        is_harmless = bool(sides) and all(problems.severity(side, number, value) == "note" for side in sides)
        problem = "sensor" if found[4] else "unusual"
        return _Reading(problem, number, value, 0, "note" if is_harmless else problems[problem].severity)
    direction = 1 if value > (usual := float(found[3])) else -1
    problem, is_far = problems.of(number, direction) or "unusual", 2 * abs(value - usual) > max(abs(value), abs(usual))
    return _Reading(problem, number, value, direction, problems.severity(problem, number, value), is_far)
