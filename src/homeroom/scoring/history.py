"""Each device's last rows, which carry time context from one file to the next."""

from dataclasses import replace

import polars as pl

from homeroom.campus.table import TIME, Table
from homeroom.scoring.series import MEMORY, SERIES


def remembered(history: Table | None, table: Table) -> Table:
    """The rows that later scores can depend on. Where both have a device's reading at one time, the new one stands."""
    frame = table.frame
    if history:
        frame = pl.concat([history.frame.join(frame, on=[SERIES.meta.undo_aliases(), pl.col(TIME)], how="anti"), frame])
    return _last(replace(table, frame=frame))


def before(history: Table, table: Table) -> Table:
    """The end of each device's history, up to its first row in `table`."""
    firsts = table.frame.group_by(SERIES).agg(pl.col(TIME).min())
    first = SERIES.replace_strict(firsts["series"], firsts[TIME], default=None)
    return _last(replace(history, frame=history.frame.filter(pl.col(TIME) < first)))


def last_reports(history: Table) -> Table:
    """Each device's rows at its last time."""
    return replace(history, frame=history.frame.filter(pl.col(TIME) == pl.col(TIME).max().over(SERIES)))


def _last(table: Table) -> Table:
    frame = table.frame.drop_nulls(TIME).sort(TIME, maintain_order=True)
    frame = frame.filter(pl.int_range(pl.len(), 0, -1).over(SERIES) <= MEMORY)
    return Table(table.task, table.source, frame, pl.DataFrame())
