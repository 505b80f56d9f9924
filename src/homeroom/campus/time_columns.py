"""Which columns hold the times: drafted from a sheet's cells once, and found by name ever after."""

import re
from collections.abc import Sequence

import polars as pl

from homeroom.campus.cells import DATE, as_text, clean, parse_number
from homeroom.campus.names import key, named_for, usual_role, words
from homeroom.campus.sheet import Sheet
from homeroom.campus.times import CLOCK_CELL, has_own_time

_CLOCK_NAMES = ("time", "hour", "time_of_day", "clock", "uhrzeit", "zeit", "heure", "hora", "时间", "小时", "时刻")
_EPOCH = re.compile(r"^(ts|epoch)$|timestamp|_(at|ts|time|date)$|时间$")
_NOT_WHEN = re.compile(r"birth|dob|生")
_LENGTH = re.compile(  # of time, as `screen time` is
    r"duration|elapsed|length|pace|total|spent|dauer|时长"
    r"|^(?!start|begin|end|stop|log|local|sample|record|measure)\w+ time"
)
_SAMPLE = 100  # cells, from all over a column


def time_columns(sheet: Sheet, time: str | None, time_of_day: str | None, free: Sequence[str]) -> list[pl.Series]:
    """The column of dates, then that of the time of day if it is another. Only the header has a say in this.

    A file that lacks the schema's names may have usual ones among its `free` names.
    """
    named = [column for name in (time, *named_for("time", free)) if (column := sheet.get(name)) is not None]
    clocks = (sheet.get(name) for name in (time_of_day, time, *free) if name == time_of_day or _is_clock_name(name))
    clock = next((column for column in clocks if column is not None), None)
    if clock is None or not named:
        return named[:1]
    others = [column for column in named if column is not clock]
    if others and (time_of_day or key(others[0].name) in ("date", "日期")):
        return [others[0], clock]
    return named[:1]


def drafted_time_columns(sheet: Sheet, time: str | None, free: Sequence[str]) -> list[pl.Series]:
    """The same columns, told by their cells. `time` may name either."""
    named = [column for name in (time, *named_for("time", free)) if (column := sheet.get(name)) is not None]
    others = [column for name in free if (column := sheet.get(name)) is not None]
    date = next((column for column in named if _has_dates(column, numeric=True)), None)
    if date is None:
        date = next((c for c in others if holds_moments(c) and not _NOT_WHEN.search(key(c.name))), None)
    if date is None:
        return named[:1] if sheet.get(time) is not None else []
    if 2 * has_own_time(sample := _sample(date)).sum() > len(sample):
        return [date]
    clocks = [
        column
        for column in (*named, *sorted(others, key=lambda column: not _is_clock_name(column.name)))
        if column is not date and holds_clocks(column, hours=_is_clock_name(column.name) or column is sheet.get(time))
    ]
    return [date, *clocks[:1]]


def holds_moments(column: pl.Series) -> bool:
    """Whether a column holds dates under any name, or epochs under a name such as `ts` or `created_at`."""
    if _EPOCH.search(key(column.name)):
        numbers = _sample(column).cast(pl.Float64, strict=False).drop_nulls()
        if len(numbers) and 2 * (numbers > 9e8).sum() > len(numbers):
            return True
    return _has_dates(column)


def holds_clocks(column: pl.Series, *, hours: bool = False) -> bool:
    """Whether a column holds times of day, or with `hours` perhaps whole hours."""
    if not (hours or column.dtype in (pl.String, pl.Time)) or _LENGTH.search(" ".join(words(column.name))):
        return False
    cells = _sample(column)
    return 2 * (cells.str.contains(CLOCK_CELL) & (hours or cells.str.contains(r"\d[:：h]\d"))).sum() > len(cells)


def _is_clock_name(name: str | None) -> bool:
    return name is not None and (key(name) in _CLOCK_NAMES or (usual_role(name)[0] == "time" == words(name)[0]))


def _sample(column: pl.Series) -> pl.Series:
    """Cells that have a digit, as text."""
    present = column.drop_nulls()
    cells = as_text(present.gather_every(len(present) // _SAMPLE + 1))
    return cells.filter(cells.str.contains(r"\d"))


def _has_dates(column: pl.Series, *, numeric: bool = False) -> bool:
    """`numeric` lets numbers count, for a column that is named like a time."""
    if column.dtype in (pl.Date, pl.Datetime):
        return True
    if not numeric and (column.dtype != pl.String or (len(column) and re.fullmatch(r"-?\d*\.?\d+", column[0] or ""))):
        return False  # spares a column of numbers the sample
    cells = [clean(cell) for cell in _sample(column)]
    dates = sum(bool(DATE.match(cell)) for cell in cells)
    if numeric:
        dates += sum(3e4 < (n := parse_number(cell, ".") or 0) < 7e4 or n > 1.9e7 for cell in cells)
    return dates * 2 > len(cells)
