"""From the text of a CSV to its cells. The first lines tell the separator and the header; one parser reads the rest."""

import csv
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from homeroom.campus.header import HEAD, Grid, find_header
from homeroom.campus.limits import check_shape, check_size
from homeroom.campus.settings import Settings, TaskSettings
from homeroom.campus.text import read_text
from homeroom.errors import HomeroomError

_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_CHUNK = 2**20  # bytes


def read_grid(path: Path, settings: Settings, declared: TaskSettings, *, headed: bool = True) -> Grid:
    """Unless `headed`, no row is taken for a header, and the cells are all of the file's."""
    data, encoding = read_text(path, settings.encoding)
    start = [line.decode(errors="ignore") for line in data[: 2**22].split(b"\n", 4 * HEAD)[: 4 * HEAD]]
    check_size(path, "columns", max(line.count(mark) for line in start[:HEAD] for mark in ",;\t") // 10)
    separator = declared.separator or find_separator(start[:HEAD])
    separator = "," if separator == " " and not headed else separator  # a list's names have spaces
    try:
        reader = csv.reader((line + "\n" for line in start), delimiter=separator, skipinitialspace=True)
        head, ends = zip(*((row, reader.line_num) for row in islice(reader, HEAD)), strict=True)
    except csv.Error:  # with these options, only a cell far over our limit
        check_size(path, "characters in one cell", csv.field_size_limit())
        raise
    at, names = find_header(head, str(path), declared.header_row) if headed else (-1, [])
    body = b"".join(data.split(b"\n", ends[at])[ends[at] :]) if headed else data
    del data
    body = _strictly_quoted(body, separator.encode(), path, at + 2)
    widths = _widths(body, separator)
    check_shape(path, len(widths), width := max(len(names), int(widths.max(initial=1))))
    schema = {str(column): pl.String for column in range(width)}
    cells = pl.read_csv(body, has_header=False, separator=separator, schema=schema, missing_columns="insert")
    if b'"' in body:
        _check_line_breaks(cells, separator, len(names), path, at + 2)
    dialect = {"encoding": encoding, "separator": separator, "header_row": at + 1}
    return Grid(cells, names, at + 2, dialect, blank_lines=widths == 0)


def find_separator(lines: list[str]) -> str:
    """The mark that splits the most lines into equally many cells. A comma loses a tie, as it may be a decimal mark."""
    unquoted = re.sub(r'(?<![^,;|\s])("[^"]*("|\Z))+', "_", "\n".join(lines))
    bare = [line for line in unquoted.split("\n") if line.strip()]
    votes = {
        mark: max(Counter(filter(None, (line.count(mark) for line in bare))).values(), default=0) for mark in "\t;|,"
    }
    if not any(votes.values()) and len(bare) > 1 and len({len(line.split()) for line in bare}) == 1:
        return " " if len(bare[0].split()) > 1 else ","
    return max(votes, key=votes.__getitem__) if max(votes.values()) * 4 > len(bare) else ","


def _strictly_quoted(body: bytes, separator: bytes, path: Path, first: int) -> bytes:
    """The same cells as RFC 4180 spells them. polars would take the mark in `5'2"` to open a cell that spans rows."""
    if separator == b" ":  # a run of spaces is one separator
        body = re.sub(rb"(?m)(%s)|^ +| +$|( ) +" % _QUOTED, rb"\1\2", body)
    if b'"' not in body:
        return body
    mark, padding = re.escape(separator), b"" if separator == b" " else b" *"
    sound = re.compile(rb'(?:(?:%s|[^"\n%s]*+)(?:[\n%s]|\Z))*+' % (_QUOTED, mark, mark))
    loose = re.compile(rb'%s(%s)%s(?=[\n%s]|\Z)|(?! *")[^\n%s]+' % (padding, _QUOTED, padding, mark, mark))
    parts, position = list[bytes](), 0
    while (end := (found.end() if (found := sound.match(body, position)) else position)) < len(body):
        if not (cell := loose.match(body, end)):
            row = first + re.sub(_QUOTED, b"", b"".join([*parts, body[position:end]])).count(b"\n")
            raise HomeroomError(f"{path}, row {row}: a quotation mark is out of place. Close or remove it.")
        parts += [body[position:end], cell[1] or b'"%s"' % cell[0].replace(b'"', b'""')]
        position = cell.end()
    return b"".join([*parts, body[position:]])


def _widths(body: bytes, separator: str) -> np.ndarray:
    """(rows,) the number of cells in each, and 0 for a blank line."""
    codes, has_quotes = np.frombuffer(body, np.uint8), b'"' in body
    ends, marks, quoted, seen = [np.array([-1])], [np.array([0])], False, 0
    for first in range(0, len(codes), _CHUNK):
        part = codes[first : first + _CHUNK]
        if has_quotes:
            inside = np.logical_xor.accumulate(part == ord('"')) ^ quoted
            part, quoted = part * ~inside, bool(inside[-1])
        breaks, separators = np.flatnonzero(part == ord("\n")), np.flatnonzero(part == ord(separator))
        ends.append(first + breaks)
        marks.append(seen + np.searchsorted(separators, breaks))
        seen += len(separators)
    if body and not body.endswith(b"\n"):
        ends, marks = [*ends, np.array([len(body)])], [*marks, np.array([seen])]
    return (np.diff(np.concatenate(marks)) + 1) * (np.diff(np.concatenate(ends)) > 1)


def _check_line_breaks(cells: pl.DataFrame, separator: str, width: int, path: Path, first: int) -> None:
    """Stop at a cell that holds whole rows: two stray quotation marks would hide everyone's rows between them."""
    for column in cells if width > 1 else ():
        broken = column.str.contains("\n", literal=True).arg_true()
        inner = column.gather(broken).str.split("\n").list.slice(1).list.reverse().list.slice(1)
        line = pl.element().str
        like_row = (line.count_matches(separator, literal=True) == width - 1) & line.contains(r"\d")
        if len(rows := broken.filter(inner.list.eval(like_row).list.any())):
            raise HomeroomError(
                f"{path}, row {first + rows[0]}: a quotation mark opens a cell that swallows the rows below it. "
                "Close or remove it."
            )
