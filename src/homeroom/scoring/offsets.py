"""How times were written. Where the campus names no time zone, only that shows the wall clock."""

import numpy as np
import polars as pl

from homeroom.campus.names import ZONE
from homeroom.campus.settings import FILE_NAME
from homeroom.campus.table import TIME, Table
from homeroom.errors import HomeroomError

_OFFSET = r":\d\d(?:[.,]\d+)? ?(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?\s*$"
_NO_ZONE = r"(?i)(?:^|[ T])\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?\s*$"
_SUMMER = 3600  # seconds by which clocks change
_BARE, _SHIFTED = "without a zone", "with an offset from UTC"


def spellings(table: Table) -> tuple[str, ...]:
    """Those of two ways to write a time that the table has. Read as UTC, they give the same moment different hours."""
    bare = shifted = False
    for column in _times(table):
        if told := ZONE.search(column.name):
            shifted |= bool(told["place"] or int(told["hours"] or 0))
        else:
            bare |= column.str.contains(_NO_ZONE).any() if column.dtype == pl.String else not _zone(column)
    return (_BARE,) * bare + (_SHIFTED,) * bool(shifted or np.nan_to_num(_written(table)).any())


def check(table: Table, trained: tuple[str, ...]) -> None:
    if trained and (others := [spelling for spelling in spellings(table) if spelling not in trained]):
        raise HomeroomError(
            f"{table.source} has times {others[0]}, but the room was trained on times {trained[0]}, so its daily "
            f'profile would be hours off. Set the zone in {FILE_NAME}, as in timezone = "Asia/Shanghai", and run '
            "`homeroom refresh`."
        )


def usual(table: Table) -> int | None:
    """The offset of the latest row, in seconds."""
    written, latest = _written(table), table.frame[TIME].arg_max()
    return None if latest is None or np.isnan(written[latest]) else int(written[latest])


def of(table: Table, trained: int) -> np.ndarray:
    """(rows,) in seconds. UTC's, or one far from the `trained` offset, is an export's and not a change of clocks."""
    written = _written(table)
    return np.where((np.abs(written - trained) <= _SUMMER) & (written != 0), written, trained)


def _written(table: Table) -> np.ndarray:
    """(rows,) offsets in seconds, NaN where there is none. A `Z` says nothing of the wall clock."""
    for column in _times(table):
        if _zone(column) not in (None, "UTC"):
            return (column.dt.base_utc_offset() + column.dt.dst_offset()).dt.total_seconds().to_numpy()
        if column.dtype == pl.String and column.str.contains(_OFFSET).any():
            sign, hours, minutes = column.str.extract_groups(_OFFSET).struct.unnest()
            return ((sign + "60").cast(int) * (60 * hours.cast(int) + minutes.cast(int).fill_null(0))).to_numpy()
    return np.full(len(table), np.nan)


def _times(table: Table) -> list[pl.Series]:
    """The task's columns of times as they were spelt. None under any zone but the default, which settles them all."""
    task, carried = table.task, table.carried
    names = [name for name in (task.time_of_day, task.time) if name and name in carried.columns][:1]
    found = [carried[name] for name in names if _zone(table.frame[TIME]) == "UTC"]
    return [column for column in found if column.dtype in (pl.String, pl.Datetime)]


def _zone(column: pl.Series) -> str | None:
    return getattr(column.dtype, "time_zone", None)
