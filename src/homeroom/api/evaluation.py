"""`evaluate`: scores against known labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from homeroom.api.options import Given
from homeroom.api.scoring import Scored, score
from homeroom.api.stages import Observer, unobserved
from homeroom.campus.loading import Source
from homeroom.campus.table import Note
from homeroom.errors import HomeroomError
from homeroom.reporting import metrics
from homeroom.runs.run import Run


@dataclass(frozen=True)
class Evaluation:
    cells: pl.DataFrame  # a row for each room and task; a figure is null where it does not apply or cannot be known
    scored: Scored
    notes: list[Note]

    @property
    def tasks(self) -> pl.DataFrame:
        """Each figure's mean over rooms, and the worst room's headline figure."""
        figures = [name for name in metrics.FIGURES if name in self.cells.columns]
        headline = pl.coalesce(name for name in metrics.HEADLINES if name in figures)
        return (
            self.cells.group_by("task", maintain_order=True)
            .agg(pl.col(figures).mean(), worst=headline.min())
            .sort("task")
        )

    @property
    def overall(self) -> dict[str, float | None]:
        """The mean over tasks."""
        return self.tasks.drop("task").mean().row(0, named=True)


def evaluate(
    run: Run | str | Path,
    campus: Source,
    *,
    settings: Given = None,
    budget: float | None = None,
    episodes_per_day: float | None = None,
    observe: Observer = unobserved,
) -> Evaluation:
    """Score `campus` and compare with its labels: the task's label column, else a column called `label`."""
    run = run if isinstance(run, Run) else Run(run)
    scored = score(run, campus, settings=settings, budget=budget, episodes_per_day=episodes_per_day, observe=observe)
    cells, notes = [], list(scored.notes)
    for room, tables in scored.tables.items():
        for task, table in tables.items():
            if unknown := int(np.isnan(table.labels).sum()):
                notes.append(
                    Note(room, task, f"{unknown:,} of {len(table):,} rows have no label, so they were not compared")
                )
            if unknown == len(table):
                continue
            cell = {"room": room, "task": task, "rows": len(table) - unknown}
            cell |= metrics.figures(table, pl.DataFrame(scored.frames[room][task]))
            if (model := run.cell(room, task).model) and model.normal:
                threshold = model.normal.threshold(scored.alerts)
                cell |= {"expected": threshold.rate, "expected_low": threshold.low, "expected_high": threshold.high}
            cells.append(cell)
    if not cells:
        raise HomeroomError("No row of the test campus has a label. Add the label column, or use `homeroom score`.")
    return Evaluation(pl.DataFrame(cells, infer_schema_length=None), scored, notes)
