"""Episodes that staff marked as true or false, as labels."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from homeroom.campus.cells import translate
from homeroom.campus.table import LABEL, TIME, Table, Tables, mapped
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

    Only this table's task gains a label. The schema never learns of a mark.
    """
    task = table.task
    labels = Store(room).labels(task.name)
    if not labels or task.kind != "anomaly":
        return table
    given = row_keys(table).replace_strict(labels, default=None, return_dtype=pl.Float64)
    frame = table.frame.with_columns(given.fill_null(table.frame[LABEL]).alias(LABEL))
    return replace(table, task=task.model_copy(update={"label": task.label or LABEL}), frame=frame)


def marked_tables(public: Tables, whole: Tables, campus: Path | None) -> Tables:
    """The `public` tables with the labels that marks give the `whole` ones, and with their tasks as they were."""

    def labelled(room: str, name: str, table: Table) -> Table:
        if not (campus and table.task.kind == "anomaly" and Store(campus / room).labels(name)):
            return table
        return replace(table, frame=table.frame.with_columns(marked(whole[room][name], campus / room).frame[LABEL]))

    return mapped(public, labelled)
