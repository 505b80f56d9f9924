"""What there is to say about each room and task."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from homeroom.campus.schema import Task
from homeroom.campus.settings import AlertSettings, Settings
from homeroom.campus.table import Table
from homeroom.episodes.episode import HEALTH, Episode
from homeroom.episodes.files import Outcome
from homeroom.reporting import metrics
from homeroom.runs.run import Cell, Run

Status = Literal["limit", "broken", "raised", "usual", "predicted", "silent", "unfit", "ready"]


@dataclass(frozen=True)
class Checked:
    """New rows and their verdicts, by room and task."""

    tables: Mapping[str, Mapping[str, Table]]
    frames: Mapping[str, Mapping[str, pl.DataFrame]]
    settings: Settings
    outcomes: list[Outcome]

    @property
    def alerts(self) -> AlertSettings:
        return self.settings.alerts


@dataclass(frozen=True)
class Finding:
    room: str
    task: Task
    status: Status
    trained: int  # rows
    outcome: Outcome
    expected: float | None = None  # the share of normal rows that should raise an alert
    rows: int = 0  # that were checked
    alerts: int = 0
    figures: dict[str, float] = field(default_factory=dict)  # against labels, where there are any

    @property
    def episodes(self) -> list[Episode]:
        return self.outcome.episodes

    @property
    def pressing(self) -> list[Episode]:
        """All but the notes."""
        return [episode for episode in self.episodes if episode.severity != "note"]

    @property
    def needs_attention(self) -> bool:
        return bool(self.pressing)

    @property
    def quality(self) -> float | None:
        return quality(self.figures)


def quality(figures: Mapping[str, float]) -> float | None:
    """F1, or R² for a predicted value."""
    return figures.get("f1", figures.get("r2"))


def compared(table: Table, scored: pl.DataFrame) -> dict[str, float]:
    """The figures against labels, and none where no row has one."""
    return {} if np.isnan(table.labels).all() else metrics.figures(table, scored)


def findings(run: Run, checked: Checked | None) -> list[Finding]:
    """With new rows, also for the rooms that the run has no place for: limits and health need no model."""
    if checked is None:
        return [
            _finding(run, Outcome(room, run.manifest.campus.task_of(room, task)), None) for room, task in run.places
        ]
    return [_finding(run, outcome, checked) for outcome in checked.outcomes]


def _finding(run: Run, outcome: Outcome, checked: Checked | None) -> Finding:
    room, task = outcome.room, outcome.task
    cell = run.cell(room, task.name) if task.name in run.manifest.campus.rooms.get(room, ()) else Cell(None, 0, ())
    normal = cell.model.normal if cell.model else None
    rate = normal.threshold(checked.alerts if checked else run.manifest.settings.alerts).rate if normal else None
    found = Finding(
        room, task, "unfit" if not cell.model else "silent" if checked else "ready", cell.rows, outcome, rate
    )
    if checked and (table := checked.tables.get(room, {}).get(task.name)):
        scored = checked.frames[room][task.name]
        alerts = int(scored["alert"].sum()) if normal else 0
        status: Status = "usual" if normal else "predicted"
        found = replace(found, status=status, rows=len(table), alerts=alerts, figures=compared(table, scored))
    kinds = {episode.kind for episode in found.pressing}
    if not kinds or (found.status == "silent" and kinds == {"silent"}):
        return found
    return replace(found, status="limit" if "limit" in kinds else "broken" if kinds & {*HEALTH} else "raised")
