"""The rows of each device that carry what a room has learnt from one file to the next."""

from dataclasses import replace

import numpy as np
import polars as pl

from homeroom.campus.table import TIME, Table
from homeroom.scoring.timeline import DAY, QUARTER, SERIES, is_first, keys_of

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
        first, last = (one.get_column(TIME).to_physical() for one in (frame, old))
        if first.count() and last.count() and last.max() >= first.min():  # type: ignore[operator]
            old = _without(old, frame)
        frame = old.vstack(frame) if old.columns == frame.columns else pl.concat([old, frame], how="diagonal")
    # Without rechunking, a feed's history would gain a chunk with each batch.
    both = Table(table.task, table.source, frame.rechunk(), pl.DataFrame())
    return both if (needed := _needed(both)).all() else both.take(np.flatnonzero(needed))


def _without(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Devices' clocks differ, so rows that are a little late are common. One that comes again is not."""
    before, now = (one.get_column(TIME).to_physical().to_numpy() for one in (old, new))
    if not np.isin(before, now).any():
        return old
    return old.join(new, on=[SERIES.meta.undo_aliases(), pl.col(TIME)], how="anti", maintain_order="left")


def earlier_than(history: Table | None, table: Table) -> Table | None:
    """Each device's history up to its first row in `table`."""
    if not history:
        return None
    (_, series, times, timed), count = keys_of(history.frame, table.frame), len(history)
    firsts = np.full(series.max() + 1, last := np.iinfo(np.int64).max)
    np.minimum.at(firsts, series[count:], np.where(timed, times, last)[count:])
    first = firsts[series[:count]]
    wanted = timed[:count] & (times[:count] < first) & (first < last)
    return history if wanted.all() else replace(history, frame=history.frame.filter(wanted))


def before(history: Table | None, table: Table) -> tuple[Table | None, Table | None]:
    """The same, as the rows that the model has scored and any others."""
    if not (history := earlier_than(history, table)):
        return None, None
    frame = history.frame
    if _SCORE not in frame.columns:
        return None, remembered(None, replace(history, frame=frame.select(table.frame.columns)))
    if not frame[_SCORE].has_nulls():
        return history, None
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


def _needed(table: Table) -> np.ndarray:
    """(rows,) Each device's last rows are needed, and its samples on its last working days and days off."""
    frame, keys = table.frame, keys_of(table.frame)
    days, is_off = (
        frame.get_column(name).to_numpy() if name in frame else np.full(len(frame), np.nan) for name in (_DAY, _OFF)
    )
    if (np.isnan(days) & keys.timed).any():  # where scoring has kept them, they follow the holidays and the wall clock
        plain = table.local_times // (DAY * 10**6)
        days, is_off = np.where(np.isnan(days), plain, days), np.where(np.isnan(is_off), (plain + 3) % 7 >= 5, is_off)
    order = np.lexsort((keys.times, keys.series))
    timed = keys.timed[order]
    rows = order[timed]
    series, seconds, days, is_off = keys.series[rows], keys.times[rows] // 10**6, days[rows], is_off[rows] > 0
    needed = np.zeros(len(frame), bool)
    needed[rows[np.searchsorted(series, series, side="right") - np.arange(len(rows)) <= ROWS]] = True
    for kind in (is_off, ~is_off):
        samples = np.flatnonzero(is_first(series, seconds // QUARTER) & kind)
        owners = series[samples]
        turns = np.cumsum(is_first(owners, days[samples]))
        needed[rows[samples[turns[np.searchsorted(owners, owners, side="right") - 1] - turns < _DAYS]]] = True
    return needed
