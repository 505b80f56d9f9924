"""Finding the table in a grid of cells: its header, and which rows are data.

Column names become public, so a row that may be data is never taken for the header.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from homeroom.campus.cells import BLANKS, clean, parse_number
from homeroom.campus.limits import LIMITS, check_size
from homeroom.campus.names import usual_role
from homeroom.campus.settings import Settings
from homeroom.campus.sheet import Sheet, by_key
from homeroom.campus.times import DATE
from homeroom.errors import HomeroomError

HEAD = 50  # the header is among this many first rows
_ANNOTATIONS = ["#group", "#datatype", "#default"]  # InfluxDB's
_FOOTER = re.compile(r"((grand )?totals?|sum|average|合计|总计|平均值?):?|```", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].*[)\]]|-?|%|°[cf]|ppm|bpm|hpa|dbm?|lu?x|k?wh?|m?s|k?g|[ck]?m|units?|单位", re.IGNORECASE)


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
        echoes = (sum(row.get(i) == name for i, name in cells.items()) for row in below)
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


def grid_sheet(
    body: pl.DataFrame, names: list[str], first: int, source: str, settings: Settings, kept: np.ndarray | None = None
) -> Sheet:
    """The sheet of the text cells below a header. `first` is their first row's number; `kept` rows may be empty."""
    longest = body.select(pl.all().str.len_bytes().max()).row(0)
    for column, size in zip(body.get_columns(), longest, strict=True):
        if size and size > LIMITS["characters in one cell"]:
            lengths = column.str.len_chars()
            at = lengths.arg_max() or 0
            check_size(f"{source}, row {first + at},", "characters in one cell", lengths[at])
    data, notes = _data_rows(body, names, kept)
    rows = np.flatnonzero(data) + first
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
    return Sheet(source, by_key(named, source), rows, settings, notes)  # type: ignore[arg-type]


def empty_rows(body: pl.DataFrame) -> np.ndarray:
    """(rows,), true where no cell holds more than spaces."""
    empty = np.ones(body.height, bool)
    for column in body.iter_columns():
        if not empty.any():
            break
        empty &= (column.str.strip_chars() == "").fill_null(True).to_numpy()
    return empty


def _data_rows(body: pl.DataFrame, names: list[str], kept: np.ndarray | None) -> tuple[np.ndarray, list[str]]:
    empty = empty_rows(body)
    filled = np.flatnonzero(~empty)
    repeats = np.ones(body.height, bool)
    for i in [i for i, name in enumerate(names) if name][:2]:
        repeats &= body.to_series(i).eq_missing(names[i]).to_numpy()
    if not names[0]:
        repeats |= body.to_series(0).is_in(_ANNOTATIONS).fill_null(False).to_numpy()
    trim = np.zeros(body.height, bool)
    if len(filled) > 1:
        top = [clean(cell) for cell in body.row(int(filled[0])) if cell]
        trim[filled[0]] = all(map(_UNIT.fullmatch, top)) and sum(cell == "-" or len(cell) > 1 for cell in top) > 1
        # A footer's word stands alone in its column, unlike a mark that is "average".
        word = next(cell for cell in body.row(int(filled[-1])) if cell and cell.strip())
        above = body.row(int(filled[-2]))[body.row(int(filled[-1])).index(word)]
        trim[filled[-1]] = bool(_FOOTER.fullmatch(clean(word))) and (
            word == "```" or not above or any(map(str.isdigit, above))
        )
        if kept is not None:
            empty[: filled[-1]] &= ~kept[: filled[-1]]
    left_out = {"empty rows": empty, "repeated headers": repeats, "rows of units or totals": trim}
    notes = [f"left out {what}: {rows.sum():,}" for what, rows in left_out.items() if rows.any()]
    return ~(empty | repeats | trim), notes
