"""What there is to say about each room and task."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import betaln

from homeroom.campus.schema import Task
from homeroom.campus.settings import AlertSettings
from homeroom.campus.table import Table
from homeroom.reporting import metrics
from homeroom.reporting.episodes import Episode, changed, episodes
from homeroom.runs.run import Run

Status = Literal["limit", "raised", "usual", "predicted", "silent", "unfit", "ready"]
_DOUBT = 0.01  # the chance that independent false alerts alone mark a room's task as raised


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
    changes: list[Episode] = field(default_factory=list)  # lasting ones, which the room has since learnt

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
    return [_finding(run, room, run.manifest.campus.task_of(room, task), checked) for room, task in run.places]


def _finding(run: Run, room: str, task: Task, checked: Checked | None) -> Finding:
    cell = run.cell(room, task.name)
    if cell.model is None:
        return Finding(room, task, "unfit", cell.rows)
    normal = cell.model.normal
    threshold = normal.threshold(checked.alerts if checked else run.manifest.settings.alerts) if normal else None
    found = Finding(room, task, "silent" if checked else "ready", cell.rows, threshold.rate if threshold else None)
    if not checked or not (table := checked.tables.get(room, {}).get(task.name)):
        return found
    scored = checked.frames[room][task.name]
    found = replace(found, status="predicted", rows=len(table), figures=compared(table, scored))
    if normal is None or threshold is None:
        return found
    found = replace(
        found, episodes=episodes(room, table, scored, threshold.value), changes=changed(room, table, scored)
    )
    if any(episode.over_limit for episode in found.episodes):
        return replace(found, status="limit")
    # The threshold came from finitely many normal rows, so its true false-alert rate follows a Beta law.
    rank = threshold.rate * (len(normal.rows) + 1)
    chance = chance_of_at_least(found.alerts, found.rows, rank, max(len(normal.rows) + 1 - rank, 1))
    return replace(found, status="raised" if chance < _DOUBT else "usual")


def chance_of_at_least(alerts: int, rows: int, a: float, b: float) -> float:
    """The tail of the beta-binomial law, without the half second that importing `scipy.stats` takes."""
    k = np.arange(alerts)
    return 1 - np.exp(betaln(k + a, rows - k + b) - betaln(a, b) - betaln(k + 1, rows - k + 1)).sum() / (rows + 1)
