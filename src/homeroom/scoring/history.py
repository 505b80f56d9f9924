"""The rows of each device that carry what a room has learnt from one file to the next."""

from dataclasses import replace

import numpy as np
import polars as pl

from homeroom.campus.table import TIME, Table
from homeroom.scoring.timeline import DAY, QUARTER, SERIES, is_first

_DAY, _OFF, _SCORE = "@day:number", "@day:off", "@score:blended"  # among the columns that scoring keeps for a row
_STRETCH = 1 << 20  # readings
ROWS = 293  # a device's last ones, which later scores may depend on
DAYS = 5  # likewise its last working days, and days off
_DAYS = DAYS + 2  # with the present one, and one to spare for a stray date


def remembered(history: Table | None, table: Table) -> Table:
    """The rows that later scores can depend on. Where both have a device's reading at one time, the new one stands."""
    frame = table.frame
    if history:
        old = history.frame
        if (old[TIME] >= frame[TIME].min()).any() if frame[TIME].count() else False:
            old = old.join(frame, on=[SERIES.meta.undo_aliases(), pl.col(TIME)], how="anti", maintain_order="left")
        frame = pl.concat([old, frame], how="vertical" if old.columns == frame.columns else "diagonal")
    # Without rechunking, a feed's history would gain a chunk with each batch.
    return Table(table.task, table.source, frame.filter(_needed(frame)).rechunk(), pl.DataFrame())


def earlier_than(history: Table | None, table: Table) -> Table | None:
    """Each device's history up to its first row in `table`."""
    if not history:
        return None
    firsts = table.frame.group_by(SERIES).agg(pl.col(TIME).min())
    first = SERIES.replace_strict(firsts["series"], firsts[TIME], default=None)
    wanted = history.frame.select((pl.col(TIME) < first).fill_null(False)).to_series()
    return history if wanted.all() else replace(history, frame=history.frame.filter(wanted))


def before(history: Table | None, table: Table) -> tuple[Table | None, Table | None]:
    """The same, as the rows that the model has scored and any others."""
    if not (history := earlier_than(history, table)):
        return None, None
    frame = history.frame
    if _SCORE not in frame.columns:
        return None, remembered(None, replace(history, frame=frame.select(table.frame.columns)))
    if not frame[_SCORE].has_nulls():
        return replace(history, frame=frame), None
    others = frame.filter(pl.col(_SCORE).is_null()).select(table.frame.columns)
    return replace(history, frame=frame.drop_nulls(_SCORE)), replace(history, frame=others)


def stretches(table: Table) -> list[np.ndarray]:
    """The rows in parts that bound the memory of scoring, earliest first. Rows that share a time stay together."""
    size = max(_STRETCH // len(table.task.numbers), 1)
    if len(table) <= size:
        return [np.arange(len(table))]
    turns = (table.frame[TIME].rank("min").fill_null(1).to_numpy() - 1) // size
    order = np.argsort(turns, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(turns[order])) + 1)


def _needed(frame: pl.DataFrame) -> np.ndarray:
    """(rows,) Each device's last rows are needed, and its samples on its last working days and days off."""
    time = pl.col(TIME)
    day, off = time.dt.replace_time_zone(None).dt.epoch("s") // DAY, time.dt.weekday() > 5
    if _DAY in frame.columns:  # scoring knows the holidays and the wall clock
        day, off = pl.coalesce(_DAY, day), pl.coalesce(pl.col(_OFF) > 0, off)
    keys = frame.select(SERIES.rank("dense"), seconds=time.dt.epoch("s"), day=day, off=off, time=time)
    keys = keys.with_row_index().drop_nulls().sort("series", "time", maintain_order=True).drop("time")
    rows, series, seconds, days, is_off = (column.to_numpy() for column in keys)
    needed = np.zeros(len(frame), bool)
    needed[rows[np.searchsorted(series, series, side="right") - np.arange(len(rows)) <= ROWS]] = True
    for kind in (is_off, ~is_off):
        samples = np.flatnonzero(is_first(series, seconds // QUARTER) & kind)
        owners = series[samples]
        turns = np.cumsum(is_first(owners, days[samples]))
        needed[rows[samples[turns[np.searchsorted(owners, owners, side="right") - 1] - turns < _DAYS]]] = True
    return needed
