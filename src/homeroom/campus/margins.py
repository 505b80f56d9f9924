"""What stands around the readings in a file: empty rows, repeated headers, units, totals, remarks and a footer.

A row is judged by its own cells, so that one pupil's rows never decide whether another's count. The one exception is
the footer, whose rows would stop the reading anywhere else.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from homeroom.campus.cells import DATE, MISSING, TRUTHS, clean, parse_number
from homeroom.campus.header import ANNOTATIONS, HEAD, Grid, is_value
from homeroom.campus.limits import LIMITS, check_size
from homeroom.campus.names import IMPERSONAL, is_personal, usual_role
from homeroom.campus.settings import Settings
from homeroom.campus.sheet import Sheet, by_key
from homeroom.errors import HomeroomError

_TOTAL = r"(grand |sub)?totals?|合计|总计|小计"
# These may also be a category's values, or a pupil's name.
_STATISTIC = r"sum|average|avg|mean|median|min|max|minimum|maximum|count|std?\.? ?dev\w*|平均值?|最[大小]值"
_UNIT = r"[(\[].*[)\]]|%|%rh|°[cf]|℃|ppm|bpm|hpa|dbm?|lu?x|k?wh?|m?s|k?g|[ck]?m|units?|单位"
_CLOSING = r".*[^\d]: .*|end of .*|.*\b(report|export\w*|generated|printed)\b.*|```"
_REMARK = rf"(\S+ +){{3}}\S.*|[#*]\D.*|{_CLOSING}"
_MOST_FOOTER = 20  # rows


def grid_sheet(grid: Grid, source: str, settings: Settings, *, keep_empty: bool = False) -> Sheet:
    """`keep_empty` keeps a CSV's rows of bare separators that lie between others, so that scored rows line up."""
    body, names, first = grid.cells, grid.names, grid.first
    for column, size in zip(body, body.select(pl.all().str.len_bytes().max()).row(0), strict=True):
        if size and size > LIMITS["characters in one cell"]:
            lengths = column.str.len_chars()
            at = lengths.arg_max() or 0
            check_size(f"{source}, row {first + at},", "characters in one cell", lengths[at])
    empty = _empty(body)
    left_out = {
        "empty rows": empty,
        "repeated headers": _headers(body, names),
        "rows of units or totals": _asides(grid),
    }
    data = ~np.logical_or.reduce(list(left_out.values()))
    left_out["rows of export details"] = footer = _footer(body, names, np.flatnonzero(data))
    data &= ~footer
    if keep_empty and grid.blank_lines is not None and data.any():
        bare = empty & ~grid.blank_lines & (np.arange(len(data)) < np.flatnonzero(data)[-1])
        if body.width == 1:  # a line of spaces is as blank
            bare &= (body.to_series() == "").fill_null(False).to_numpy()
        data, left_out["empty rows"] = data | bare, empty & ~bare
    notes = [f"left out {what}: {rows.sum():,}" for what, rows in left_out.items() if rows.any()]

    rows: Any = range(first, first + len(data)) if data.all() else np.flatnonzero(data) + first
    named, start = [], next(i for i, name in enumerate(names) if name)
    for i, column in enumerate(body if data.all() else body.filter(data)):
        if i < len(names) and names[i]:
            named.append(column.alias(names[i]))
        elif len(stray := (column.str.strip_chars() != "").arg_true()):
            if i != start - 1:
                raise HomeroomError(
                    f"{source}, row {rows[stray[0]]}: the cell {column[stray[0]][:60]!r} has no name above it. Name "
                    "its column, remove the cell or its row, or put quotation marks around text with the separator."
                )
            named.append(column.alias("row"))
    return Sheet(source, by_key(named, source), rows, settings, notes, grid.dialect, guessed=True)


def _everywhere(body: pl.DataFrame, holds: Callable[[pl.Series], pl.Series]) -> np.ndarray:
    """(rows,), true where each cell is absent or passes. Most rows fail in the first column, and are seen no more."""
    found, rows = np.zeros(body.height, bool), None
    for column in body:
        passing = holds(column if rows is None else column.gather(rows)).fill_null(True).arg_true()
        if not len(rows := passing if rows is None else rows.gather(passing)):
            return found
    found[rows] = True
    return found


def _empty(body: pl.DataFrame) -> np.ndarray:
    return _everywhere(body, lambda cells: ~cells.str.contains(r"\S"))


def _headers(body: pl.DataFrame, names: list[str]) -> np.ndarray:
    repeats = np.ones(body.height, bool)
    for i in [i for i, name in enumerate(names) if name][:2]:
        repeats &= body.to_series(i).eq_missing(names[i]).to_numpy()
    if not names[0]:
        repeats |= body.to_series(0).is_in(ANNOTATIONS).fill_null(False).to_numpy()
    return repeats


def _asides(grid: Grid) -> np.ndarray:
    """Rows of units, of totals, or of one remark."""
    body, found = grid.cells, np.zeros(grid.cells.height, bool)
    leading = body.select(pl.coalesce(pl.all())).to_series()
    for row in leading.str.contains(rf"(?i)^\s*(-?|{_TOTAL}|{_STATISTIC}|{_UNIT}|{_REMARK})[:：]?\s*$").arg_true():
        cells = {i: clean(cell).lower() for i, cell in enumerate(body.row(row)) if cell and cell.strip()}
        if cells:
            found[row] = _is_aside(cells, grid.names)
    return found


def _is_aside(cells: dict[int, str], names: list[str]) -> bool:
    (column, word), *_ = cells.items()
    units = [cell for cell in cells.values() if re.fullmatch(f"-|{_UNIT}", cell)]
    if len(units) == len(cells) and set(units) != {"-"} and sum(cell == "-" or len(cell) > 1 for cell in units) > 1:
        return True
    if len(cells) == 1 and len(names) > 1 and column == 0 and re.fullmatch(_REMARK, word) and not DATE.match(word):
        return not is_personal(names[0]) or bool(re.fullmatch(_CLOSING, word))
    name = names[column] if column < len(names) else ""
    role = usual_role(name)
    words = f"{_TOTAL}|{_STATISTIC}" if not name or role[0] == "time" or role == ("id", IMPERSONAL) else _TOTAL
    numbers = all(cell in MISSING or parse_number(cell, ".") is not None for cell in list(cells.values())[1:])
    return numbers and bool(re.fullmatch(f"({words}):?", word))


def _footer(body: pl.DataFrame, names: list[str], data: np.ndarray) -> np.ndarray:
    """The last rows, if they have words where the table has times and numbers, and do not pass for faulty readings."""
    found = np.zeros(body.height, bool)
    if not len(data) or is_value(clean(body.item(int(data[-1]), 0) or "0").lower()):
        return found
    top = body[data[: min(HEAD, (len(data) + 1) // 2)], : len(names)]
    valued = [i for i, column in enumerate(top) if 2 * sum(map(is_value, column.drop_nulls())) > len(top)]
    if not valued or usual_role(names[0])[0] in ("person", "device") or is_personal(names[0]):
        return found
    firm = len(valued) > 1 or any(DATE.match(cell) for cell in top.to_series().drop_nulls())
    for place in range(len(data) - 1, max(len(data) - 1 - _MOST_FOOTER, 0), -1):
        row = int(data[place])
        cells = {i: clean(cell).lower() for i, cell in enumerate(body.row(row)) if cell and cell.strip()}
        words = {i for i, cell in cells.items() if not (is_value(cell) or cell in MISSING or cell in TRUTHS)}
        wide = max(cells) >= len(names)
        if not (0 in words and (valued[0] == 0 or wide)):
            break
        unlike = firm and len(names) > 1 and not (cells.keys() - words) & set(valued)
        labelled = cells[0].endswith(":") or re.match(rf"({_TOTAL}|{_STATISTIC})\b", cells[0])
        if not (unlike or labelled or (len(names) > 1 and row - data[place - 1] > 1)):
            break
        found[row] = True
    return found
