"""Episodes that staff marked as true or false, as labels for a room's own experts."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from homeroom.campus.cells import translate
from homeroom.campus.table import LABEL, TIME, Table
from homeroom.episodes.episode import digest
from homeroom.episodes.store import Store
from homeroom.scoring.timeline import SERIES


def row_keys(table: Table) -> pl.Series:
    """A key for each row that spells no id and no reading: its time and series or, without a time, its content."""
    content = pl.concat_str(SERIES, *table.task.feature_names, separator=",", ignore_nulls=True)
    parts = table.frame.select(
        time=pl.col(TIME).dt.epoch("us").fill_null(0).cast(pl.String),
        rest=pl.when(pl.col(TIME).is_null()).then(content).otherwise(SERIES),
    )
    return parts["time"] + "/" + translate(parts["rest"], digest)


def marked(table: Table, room: Path) -> Table:
    """The table with 1 on the rows of true episodes and 0 on those of false ones.

    Only this table's task gains a label. The schema, and so all that is shared, never learns of a mark.
    """
    task = table.task
    labels = Store(room).labels(task.name)
    if not labels or task.kind != "anomaly":
        return table
    given = row_keys(table).replace_strict(labels, default=None, return_dtype=pl.Float64)
    frame = table.frame.with_columns(given.fill_null(table.frame[LABEL]).alias(LABEL))
    return replace(table, task=task.model_copy(update={"label": task.label or LABEL}), frame=frame)
