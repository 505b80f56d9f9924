"""What there is to say about each room and task."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import bdtrc

from homeroom.campus.schema import Task
from homeroom.campus.settings import AlertSettings
from homeroom.campus.table import Table
from homeroom.reporting import metrics
from homeroom.reporting.episodes import Episode, episodes
from homeroom.runs.run import Run

Status = Literal["limit", "raised", "usual", "predicted", "silent", "unfit", "ready"]
_DOUBT = 0.05  # the chance that independent false alerts alone mark some cell of the grid as raised


@dataclass(frozen=True)
class Checked:
    """New rows and their verdicts, by room and task."""

    tables: Mapping[str, Mapping[str, Table]]
    frames: Mapping[str, Mapping[str, pl.DataFrame]]
    alerts: AlertSettings


@dataclass(frozen=True)
class Finding:
    room: str
    task: Task
    status: Status
    trained: int  # rows
    expected: float | None = None  # the share of normal rows that should raise an alert
    rows: int = 0  # that were checked
    episodes: list[Episode] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)  # against labels, where there are any

    @property
    def alerts(self) -> int:
        return sum(episode.alerts for episode in self.episodes)

    @property
    def needs_attention(self) -> bool:
        return self.status in ("limit", "raised")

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
    doubt = _DOUBT / len(run.places)
    return [_finding(run, room, run.manifest.campus.tasks[task], checked, doubt) for room, task in run.places]


def _finding(run: Run, room: str, task: Task, checked: Checked | None, doubt: float) -> Finding:
    cell = run.cell(room, task.name)
    if cell.model is None:
        return Finding(room, task, "unfit", cell.rows)
    threshold = cell.model.normal and cell.model.normal.threshold((checked or run.manifest.settings).alerts)
    found = Finding(room, task, "silent" if checked else "ready", cell.rows, threshold.rate if threshold else None)
    if not checked or not (table := checked.tables.get(room, {}).get(task.name)):
        return found
    scored = checked.frames[room][task.name]
    found = replace(found, status="predicted", rows=len(table), figures=compared(table, scored))
    if threshold is None:
        return found
    found = replace(found, episodes=episodes(room, table, scored, threshold.value))
    if any(episode.over_limit for episode in found.episodes):
        return replace(found, status="limit")
    # The true false-alert rate is unsure, so the count is judged against the high end of what it may be.
    raised = found.alerts > 0 and bdtrc(found.alerts - 1, found.rows, threshold.high) < doubt
    return replace(found, status="raised" if raised else "usual")
