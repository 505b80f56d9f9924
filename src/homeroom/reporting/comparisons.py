"""Rooms against training alone, rooms against each other, and groups against each other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
import polars as pl

from homeroom.campus.schema import Task
from homeroom.campus.table import GROUP, Table
from homeroom.reporting.findings import Checked, Finding, compared, quality


@dataclass(frozen=True)
class Gain:
    """One task's quality in each room, on the same test rows."""

    task: str
    rooms: list[str]
    alone: np.ndarray
    together: np.ndarray

    @property
    def gains(self) -> np.ndarray:
        return self.together - self.alone

    @property
    def margin(self) -> float | None:
        """Half of Student's 95% interval for the mean gain."""
        from scipy.special import stdtrit  # slow to import, and most reports have no labels

        rooms = len(self.rooms)
        return float(stdtrit(rooms - 1, 0.975) * self.gains.std(ddof=1) / rooms**0.5) if rooms > 1 else None

    @property
    def verdict(self) -> str:
        if self.margin is None or abs(self.gains.mean()) <= self.margin:
            return "unclear"
        return "better" if self.gains.mean() > 0 else "worse"


@dataclass(frozen=True)
class Group:
    """One declared group's rows for one task, over all rooms."""

    task: str
    name: str
    rows: int
    alerted: float | None  # the share of them that raised an alert
    figures: dict[str, float]

    @property
    def quality(self) -> float | None:
        return quality(self.figures)


def by_task(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    tasks: dict[str, list[Finding]] = {}
    for finding in findings:
        tasks.setdefault(finding.task.name, []).append(finding)
    return dict(sorted(tasks.items()))


def gains(findings: Iterable[Finding], alone: Iterable[Finding]) -> list[Gain]:
    """For the rooms and tasks that have a quality both ways."""
    floor: Mapping[tuple[str, str], float | None] = {(one.room, one.task.name): one.quality for one in alone}
    paired = (one for one in findings if None not in (one.quality, floor.get((one.room, one.task.name))))
    return [
        Gain(
            task,
            [one.room for one in own],
            np.array([floor[one.room, task] for one in own]),
            np.array([one.quality for one in own]),
        )
        for task, own in by_task(paired).items()
    ]


def groups(task: Task, checked: Checked) -> list[Group]:
    rooms = [room for room, tables in checked.tables.items() if task.name in tables]
    if not (task.groups and rooms):
        return []
    table = reduce(Table.followed_by, (checked.tables[room][task.name] for room in rooms))
    verdicts = ["score", "alert"] if task.kind == "anomaly" else ["prediction"]
    scored, found = pl.concat(checked.frames[room][task.name].select(verdicts) for room in rooms), []
    for index, name in enumerate(task.groups):
        if len(rows := (table.frame[GROUP] == index).arg_true().to_numpy()):
            alerted = scored["alert"].to_numpy()[rows].mean() if task.kind == "anomaly" else None
            found.append(Group(task.name, name, len(rows), alerted, compared(table.take(rows), scored[rows])))
    return found
