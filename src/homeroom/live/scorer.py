"""One task's new rows through the same reading and scoring code as `homeroom score`."""

from pathlib import Path

import numpy as np
import polars as pl

from homeroom.campus.names import key
from homeroom.campus.quantities import describe
from homeroom.campus.reader import read_parts
from homeroom.campus.schema import Task
from homeroom.campus.settings import ColumnSettings, Settings
from homeroom.campus.table import Table
from homeroom.live.columns import Columns
from homeroom.live.feed import Batch
from homeroom.live.recording import FIELD, VALUE
from homeroom.runs.run import Run
from homeroom.scoring import replay
from homeroom.scoring.history import remembered
from homeroom.scoring.room_model import RoomModel
from homeroom.scoring.verdicts import verdicts

_SAMPLE = 100  # readings by which a column is known as a quantity, until a run says what it is


class Scorer:
    def __init__(self, name: str, settings: Settings, columns: Columns, task: Task | None) -> None:
        self._name, self._settings, self._columns, self._task = name, settings, columns, task
        self._samples: dict[str, pl.Series] = {}
        self._history: Table | None = None
        self.model: RoomModel | None = None

    def load(self, run: Run, room: str, recorded: list[Path]) -> None:
        """Take the room's model, and as its context what the run remembers and what has been recorded since."""
        assert self._task is not None
        model = run.cell(room, self._name).model
        self.model = model.with_holidays(self._settings.holidays) if model else None
        if self.model and self.model.memory:
            table = self._read(self._task, recorded or [pl.DataFrame(schema={self._columns.time: pl.String})])
            self._history = replay.caught_up(self.model, run.history(room, table, cached=False), table)

    def judge(self, batch: Batch) -> tuple[Table, pl.DataFrame | None]:
        """The rows, and their scored rows if there is a model."""
        changes = pl.concat([batch.held, batch.changes], how="diagonal") if len(batch.held) else batch.changes
        table = self._read(self._task or self._drafted(batch), [rows for rows in (changes, batch.wide) if len(rows)])
        if len(batch.held):
            table = table.take(np.arange(len(table) - len(batch), len(table)))
        scored, learnt = (
            verdicts(self.model, table, self._settings.alerts, self._history) if self.model else (None, None)
        )
        if learnt:
            self._history = remembered(self._history, learnt)
        return table, scored

    def _read(self, task: Task, parts: list[Path] | list[pl.DataFrame]) -> Table:
        task = task.model_copy(update={"step_minutes": 0}) if task.step_minutes else task  # no reading can wait
        return read_parts(parts, task, self._settings)[0]

    def _drafted(self, batch: Batch) -> Task:
        """A task for readings that no run knows yet, so that their absolute limits hold from the first day."""
        columns = self._columns
        for name in (name for name, kind in columns.types.items() if kind in (None, "number")):
            sample = self._samples.setdefault(name, pl.Series(dtype=pl.Float64))
            found = [batch.wide[name]] if name in batch.wide.columns else []
            found += [batch.changes.filter(pl.col(FIELD) == name)[VALUE]] if len(batch.changes) else []
            for cells in found if len(sample) < _SAMPLE else ():
                sample.append(cells.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls())
        told = {key(name): one for name, one in columns.declared.columns.items()}
        numbers = [describe(name, told.get(name, ColumnSettings()), [one]) for name, one in self._samples.items()]
        return Task(
            name=self._name, numbers=tuple(numbers), time=columns.time, device=columns.device, person=columns.person
        )
