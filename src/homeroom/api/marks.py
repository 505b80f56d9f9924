"""Episodes that staff marked as true or false, as labels for a room's own experts."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from homeroom.campus.cells import translate
from homeroom.campus.names import key
from homeroom.campus.table import LABEL, TIME, Table
from homeroom.errors import HomeroomError
from homeroom.scoring.timeline import SERIES

FOLDER = ".live"  # in a room's folder; hidden, so that it is never taken for a task


@dataclass(frozen=True)
class Mark:
    task: str
    true: bool
    rows: Path  # the keys of the rows that raised the episode's alerts, one to a line


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def row_keys(table: Table) -> pl.Series:
    """A key for each row that spells no id and no reading: its time and series or, without a time, its content."""
    content = pl.concat_str(SERIES, *table.task.feature_names, separator=",", ignore_nulls=True)
    parts = table.frame.select(
        time=pl.col(TIME).dt.epoch("us").fill_null(0).cast(pl.String),
        rest=pl.when(pl.col(TIME).is_null()).then(content).otherwise(SERIES),
    )
    return parts["time"] + "/" + translate(parts["rest"], digest)


def rows_path(room: Path, episode: str) -> Path:
    return room / FOLDER / f"{episode}.rows"


def read_marks(room: Path) -> dict[str, Mark]:
    """By episode."""
    marks = {}
    for path in sorted((room / FOLDER).glob("*.mark")):
        try:
            found = json.loads(path.read_bytes())
            marks[path.stem] = Mark(str(found["task"]), bool(found["true"]), rows_path(room, path.stem))
        except (ValueError, KeyError, TypeError):
            raise HomeroomError(f"{path} is damaged. Mark the episode again, or remove the file.") from None
    return marks


def marked(table: Table, room: Path) -> Table:
    """The table with 1 on the rows of true episodes and 0 on those of false ones.

    Only this table's task gains a label. The schema, and so all that is shared, never learns of a mark.
    """
    task = table.task
    labels = {
        row: float(mark.true)
        for mark in read_marks(room).values()
        if key(mark.task) == key(task.name) and mark.rows.exists()
        for row in mark.rows.read_text().split()
    }
    if not labels or task.kind != "anomaly":
        return table
    given = row_keys(table).replace_strict(labels, default=None, return_dtype=pl.Float64)
    frame = table.frame.with_columns(given.fill_null(table.frame[LABEL]).alias(LABEL))
    return replace(table, task=task.model_copy(update={"label": task.label or LABEL}), frame=frame)
