"""Finding the header in a grid of cells.

Column names become public, so a row that may be data is never taken for the header.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import polars as pl

from homeroom.campus.cells import BLANKS, DATE, MISSING, TRUTHS, as_text, clean, parse_number
from homeroom.campus.limits import check_size
from homeroom.campus.names import key, listing, usual_role
from homeroom.campus.settings import FILE_NAME, TaskSettings
from homeroom.campus.sheet import Dialect, Sheet
from homeroom.errors import HomeroomError

HEAD = 50  # the header is among this many first rows
ANNOTATIONS = ["#group", "#datatype", "#default"]  # InfluxDB's
_NO_MARK = MISSING | {"absent", "excused", "exempt", "missing", "缺考", "缺勤", "缺席", "请假", "免考"}

Cells = dict[int, str]  # a row's filled cells, by column


@dataclass(frozen=True)
class Grid:
    """A file's cells below its header, as text."""

    cells: pl.DataFrame
    names: list[str]  # "" for a column without one
    first: int  # the number of the first row in the file
    dialect: Dialect
    blank_lines: np.ndarray | None = None  # in a CSV: (rows,), true where a line lacks even separators


@lru_cache(maxsize=4096)  # rooms' files have the same names
def is_value(cell: str) -> bool:
    cell = clean(cell).lower()
    if cell in BLANKS or cell in ("true", "false", "nan"):
        return True
    return parse_number(cell, ".") is not None or bool(DATE.match(cell) or re.match(r"\d\d?:\d\d", cell))


def find_header(
    head: Sequence[Sequence[str | None]], source: str, declared: int | None = None
) -> tuple[int, list[str]]:
    """The header's position among the first rows, and a name (or "") for each column up to its last."""
    rows = {
        at: cells
        for at, row in enumerate(head)
        if (cells := {i: text for i, cell in enumerate(row) if cell and (text := cell.strip())})
        and row[0] not in ANNOTATIONS
    }
    if not rows:
        raise HomeroomError(f"{source} is empty. Export it again, or remove it.")
    if declared is None:
        found = _after_summary(rows) or _first_names(rows)
    else:
        told = rows.get(declared - 1)
        found = (declared - 1, told) if told and not any(map(is_value, told.values())) else None
    if found is None:
        raise HomeroomError(
            f"{source} has no header that names every column{f' in row {declared}' if declared else ''}. "
            "Start it with a row of names, none of them a number or date."
        )
    names = [found[1].get(i, "") for i in range(max(found[1]) + 1)]
    check_size(source, "characters in one cell", max(map(len, names)))
    if garbled := [name for name in names if re.search("[\ue000-\uf8ff]", name)]:  # no script's characters
        raise HomeroomError(f"{source}: the name {garbled[0]!r} is garbled. Save it as UTF-8, or set `encoding`.")
    return found[0], names


def _after_summary(rows: dict[int, Cells]) -> tuple[int, Cells] | None:
    """The header of the readings, where a summary with a header of its own stands above it."""
    order = list(rows)
    for place, (at, below) in enumerate(pairwise(order[2:]), 2):
        cells, summary = rows[at], [rows[other] for other in order[1:place]]
        if any(map(is_value, cells.values())) or not any(usual_role(name)[0] == "time" for name in cells.values()):
            continue
        # Unlike a summary, rows of readings have a date in each of them.
        readings = len(summary) > 1 and any(all(DATE.match(row.get(i, "")) for row in summary) for i in summary[0])
        again = set(map(key, cells.values())) in [set(map(key, rows[other].values())) for other in order[:place]]
        heads = len(cells) > 1 and rows[below].keys() <= cells.keys() and any(map(is_value, rows[below].values()))
        return (at, cells) if heads and not (readings or again) else None
    return None


def _first_names(rows: dict[int, Cells]) -> tuple[int, Cells] | None:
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
        if any(map(is_value, cells.values())):
            if len(cells) > 2 or at + 1 in rows:
                break  # data, rather than a line such as "Exported, 2026-03-02" that ends a preamble
            continue
        # A name that comes again in its column is a category or a pupil, unless the row is plainly a header.
        echoes = (len(cells.items() & row.items()) for row in below)
        if any(0 < echo <= len(cells) / 2 for echo in echoes) and not (
            any(usual_role(name)[0] for name in cells.values()) or sum(map(is_value, below[0].values())) > 1
        ):
            break
        return at, cells
    return None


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
    return sum(is_value(cell) or (cell in TRUTHS and name not in TRUTHS) for cell in cells) * 2 > len(cells)
