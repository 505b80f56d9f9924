"""Finding the table in a grid of cells: its header, and which rows are data.

Column names become public, so a row that may be data is never taken for the header.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from homeroom.campus.cells import BLANKS, MISSING, TRUTHS, as_text, clean, parse_number
from homeroom.campus.limits import LIMITS, check_size
from homeroom.campus.names import key, listing, usual_role
from homeroom.campus.settings import FILE_NAME, Settings, TaskSettings
from homeroom.campus.sheet import Sheet, by_key
from homeroom.campus.times import DATE
from homeroom.errors import HomeroomError

HEAD = 50  # the header is among this many first rows
_ANNOTATIONS = ["#group", "#datatype", "#default"]  # InfluxDB's
_NO_MARK = MISSING | {"absent", "excused", "exempt", "missing", "缺考", "缺勤", "缺席", "请假", "免考"}
_FOOTER = re.compile(r"((grand )?totals?|sum|average|合计|总计|平均值?):?|```", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].*[)\]]|-?|%|°[cf]|ppm|bpm|hpa|dbm?|lu?x|k?wh?|m?s|k?g|[ck]?m|units?|单位", re.IGNORECASE)


@lru_cache(maxsize=4096)  # rooms' files have the same names
def _is_value(cell: str) -> bool:
    cell = clean(cell).lower()
    if cell in BLANKS or cell in ("true", "false", "nan"):
        return True
    return parse_number(cell, ".") is not None or bool(DATE.match(cell) or re.match(r"\d\d?:\d\d", cell))


def find_header(head: Sequence[Sequence[str | None]], source: str) -> tuple[int, list[str]]:
    """The header's position among the first rows, and a name (or "") for each column up to its last."""
    rows = {
        at: cells
        for at, row in enumerate(head)
        if (cells := {i: text for i, cell in enumerate(row) if cell and (text := cell.strip())})
        and row[0] not in _ANNOTATIONS
    }
    if not rows:
        raise HomeroomError(f"{source} is empty. Export it again, or remove it.")
    filled = Counter(i for cells in rows.values() for i in cells)
    used = sorted(i for i, count in filled.items() if count >= max(2, len(rows) / 5))
    wide = any(len(cells) > 1 for cells in rows.values())
    for at, cells in rows.items():
        below = [row for other, row in rows.items() if other > at]
        numbers = [row.get(0, "") for row in below]
        # R writes no name for its row numbers, so that every name stands one column too far left.
        shifted = at == 0 and 0 in cells and used == list(range(len(cells) + 1)) and all(map(str.isdigit, numbers))
        if shifted and len(cells) > 1 and len(set(numbers)) == len(numbers):
            cells = {i + 1: name for i, name in cells.items()}
        if (wide and len(cells) == 1 and 0 in cells) or not cells.keys() >= set(used[1:]):
            continue
        if any(map(_is_value, cells.values())):
            if len(cells) > 2 or at + 1 in rows:
                break  # data, rather than a line such as "Exported, 2026-03-02" that ends a preamble
            continue
        # A name that comes again in its column is a category or a pupil, unless the row is plainly a header.
        echoes = (len(cells.items() & row.items()) for row in below)
        if any(0 < echo <= len(cells) / 2 for echo in echoes) and not (
            any(usual_role(name)[0] for name in cells.values()) or sum(map(_is_value, below[0].values())) > 1
        ):
            break
        names = [cells.get(i, "") for i in range(max(cells) + 1)]
        check_size(source, "characters in one cell", max(map(len, names)))
        return at, names
    raise HomeroomError(
        f"{source} has no header that names every column. Start it with a row of names, none of them a number or date."
    )


def check_headers(rooms: Mapping[str, list[Sheet]], declared: TaskSettings) -> None:
    """Before a task's names become public, stop at a header that could as well be a row of words.

    A header is proved by a usual or declared name, by another room's having it too, or by a word above numbers.
    """
    told = {*declared.roles.values(), *declared.ignore, *declared.columns, "label"}
    known = set(map(key, told))
    holders = Counter(name for own in rooms.values() for name in {name for sheet in own for name in sheet.columns})
    for sheet in (sheet for own in rooms.values() for sheet in own if sheet.guessed and len(sheet)):
        shared = [holders[name] > 1 for name in sheet.columns]
        if (
            2 * sum(shared) > len(shared)
            or known & sheet.columns.keys()
            or any(usual_role(name)[0] for name in sheet.names)
        ):
            continue
        proofs = sum(map(_heads_values, sheet.columns.values()))
        # One word above numbers may be a remark such as `ill`, if other rooms agree on quite other names.
        lone = max(holders.values()) > 1 and not any(shared) and len(shared) > 1
        if proofs <= lone:
            raise HomeroomError(
                f"{sheet.source} may have no header: its first row ({listing(sheet.names)}) could be data like the "
                "rows below it, and column names become public. Start it with a row of names or, if these are its "
                f"names, declare one under the task's `columns` in {FILE_NAME}."
            )


def _heads_values(column: pl.Series) -> bool:
    """Whether a column holds numbers, times or truths, and its name could not be one of its cells."""
    if (name := clean(column.name).lower()) in _NO_MARK:
        return False
    cells = [clean(cell).lower() for cell in as_text(column.drop_nulls().head(HEAD)) if cell]
    cells = [cell for cell in cells if cell not in MISSING]
    return sum(_is_value(cell) or (cell in TRUTHS and name not in TRUTHS) for cell in cells) * 2 > len(cells)


def grid_sheet(
    body: pl.DataFrame, names: list[str], first: int, source: str, settings: Settings, kept: np.ndarray | None = None
) -> Sheet:
    """The sheet of the cells below a header. `first` is their first row's number; `kept` rows may be empty."""
    texts = [name for name, dtype in body.schema.items() if dtype == pl.String]
    longest = body[texts].select(pl.all().str.len_bytes().max()).row(0) if texts else ()
    for column, size in zip(map(body.get_column, texts), longest, strict=True):
        if size and size > LIMITS["characters in one cell"]:
            lengths = column.str.len_chars()
            at = lengths.arg_max() or 0
            check_size(f"{source}, row {first + at},", "characters in one cell", lengths[at])
    data, notes = _data_rows(body, names, kept)
    rows: Any = range(first, first + len(data)) if data.all() else np.flatnonzero(data) + first
    named, start = [], next(i for i, name in enumerate(names) if name)
    for i, column in enumerate((body if data.all() else body.filter(data)).get_columns()):
        if i < len(names) and names[i]:
            named.append(column.alias(names[i]))
        elif len(stray := (column.str.strip_chars() != "").arg_true()):
            if i != start - 1:
                raise HomeroomError(
                    f"{source}, row {rows[stray[0]]}: the cell {column[stray[0]][:60]!r} has no name above it. "
                    "Name its column, remove it, or put quotation marks around text that holds the separator."
                )
            named.append(column.alias("row"))
    return Sheet(source, by_key(named, source), rows, settings, notes, guessed=True)


def empty_rows(body: pl.DataFrame) -> np.ndarray:
    """(rows,), true where no cell holds more than spaces."""
    empty = np.ones(body.height, bool)
    columns = body.get_columns()
    if any(column.dtype != pl.String and not column.has_nulls() for column in columns):
        return ~empty
    for column in columns:
        if not empty.any():
            break
        blank = (column.str.strip_chars() == "").fill_null(True) if column.dtype == pl.String else column.is_null()
        empty &= blank.to_numpy()
    return empty


def _data_rows(body: pl.DataFrame, names: list[str], kept: np.ndarray | None) -> tuple[np.ndarray, list[str]]:
    empty = empty_rows(body)
    filled = np.flatnonzero(~empty)
    repeats = np.ones(body.height, bool)
    for i in [i for i, name in enumerate(names) if name][:2]:
        column = body.to_series(i)
        repeats &= column.dtype == pl.String and column.eq_missing(names[i]).to_numpy()
    if not names[0]:
        repeats |= body.to_series(0).is_in(_ANNOTATIONS).fill_null(False).to_numpy()
    trim = np.zeros(body.height, bool)
    if len(filled) > 1:
        first, before, last = (["" if c is None else str(c) for c in body.row(int(filled[i]))] for i in (0, -2, -1))
        top = [clean(cell) for cell in first if cell]
        trim[filled[0]] = all(map(_UNIT.fullmatch, top)) and sum(cell == "-" or len(cell) > 1 for cell in top) > 1
        # A footer's word stands alone in its column, unlike a mark that is "average".
        word, above = next(((cell, over) for cell, over in zip(last, before, strict=True) if cell.strip()), ("", ""))
        trim[filled[-1]] = bool(_FOOTER.fullmatch(clean(word))) and (
            word == "```" or not above or any(map(str.isdigit, above))
        )
        if kept is not None:
            empty[: filled[-1]] &= ~kept[: filled[-1]]
    left_out = {"empty rows": empty, "repeated headers": repeats, "rows of units or totals": trim}
    notes = [f"left out {what}: {rows.sum():,}" for what, rows in left_out.items() if rows.any()]
    return ~(empty | repeats | trim), notes
