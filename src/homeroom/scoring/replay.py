"""A history made by scoring rows again, for a new model or after a restart."""

import numpy as np
import polars as pl

from homeroom.campus.table import TIME, Table
from homeroom.scoring.history import earlier_than, remembered, stretches
from homeroom.scoring.judges import latest
from homeroom.scoring.room_model import RoomModel
from homeroom.scoring.timeline import SERIES

_MOST_ROWS = 65_536  # that are scored again, besides those that a history would hold


def for_new_model(model: RoomModel, history: Table | None, table: Table) -> Table:
    """From the room's rows, and any others that it remembers. What an earlier model made of them is dropped."""
    if history:
        readings = pl.concat([table.frame.clear(), history.frame], how="diagonal").select(table.frame.columns)
        others = readings.join(table.frame, on=[SERIES.meta.undo_aliases(), pl.col(TIME)], how="anti")
        history = Table(table.task, table.source, others, pl.DataFrame())
    if len(table) > _MOST_ROWS:
        history, table = remembered(history, table), latest(table, _MOST_ROWS)
    earlier, later = earlier_than(history, table), history and history.take(_after(history, table.frame))
    return _scored(model, _scored(model, earlier, table), later) or remembered(None, table)


def caught_up(model: RoomModel, history: Table | None, recorded: Table) -> Table | None:
    """With the recorded rows that came after their device's last remembered one."""
    if (latest_time := recorded.frame[TIME].max()) is None:
        return history
    if history:
        # A row that is dated after all recorded ones says nothing of how far the history got.
        recorded = recorded.take(_after(recorded, history.frame.filter(pl.col(TIME) <= latest_time)))
    return _scored(model, history, recorded)


def _after(table: Table, frame: pl.DataFrame) -> np.ndarray:
    """The rows that come after their device's last in `frame`."""
    lasts = frame.group_by(SERIES).agg(pl.col(TIME).max())
    last = SERIES.replace_strict(lasts["series"], lasts[TIME], default=None, return_dtype=lasts[TIME].dtype)
    return table.frame.select((pl.col(TIME) > last).fill_null(True)).to_series().arg_true().to_numpy()


def _scored(model: RoomModel, history: Table | None, table: Table | None) -> Table | None:
    if not table:
        return history
    for rows in stretches(table):
        trail = model.scores(table.take(rows), history).trail
        assert trail is not None
        history = remembered(history, trail.learnt())
    return history
