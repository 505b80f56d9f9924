"""From the bytes of a CSV, Excel or Parquet file to a sheet."""

import codecs
import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from homeroom.campus.encodings import detect_encoding, is_utf8
from homeroom.campus.header import HEAD, empty_rows, find_header, grid_sheet
from homeroom.campus.limits import check_shape, check_size
from homeroom.campus.long_table import VALUES
from homeroom.campus.names import key
from homeroom.campus.settings import Settings
from homeroom.campus.sheet import Sheet, frame_sheet
from homeroom.errors import HomeroomError

if TYPE_CHECKING:
    import fastexcel

SUFFIX = re.compile(r"\.((csv|tsv|txt)(\.gz)?|gz|parquet|xlsx)$", re.IGNORECASE)
_PLAIN = re.compile(r"(-?\d+\.?\d*([eE][-+]?\d+)?)?", re.ASCII)
_DAMAGE = (EOFError, ValueError, zlib.error, zipfile.BadZipFile, NotImplementedError)


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzipped."""
    chunks: list[bytes] = []
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            check_size(path, "bytes when unpacked", size := path.stat().st_size)
            while chunk := file.read(max(size, 2**16)):  # a plain file in one piece, which joining does not copy
                chunks.append(chunk)
                check_size(path, "bytes when unpacked", sum(map(len, chunks)))
    except (OSError, EOFError, zlib.error) as error:
        raise _unreadable(path, error) from None
    return b"".join(chunks)


def read_text(path: Path, encoding: str | None = None) -> str:
    """A text file, gzipped or not, with every line ending in a line feed."""
    return _utf8(path, encoding).decode()


def _utf8(path: Path, encoding: str | None) -> bytes:
    data = read_bytes(path)
    try:
        if encoding or not is_utf8(data):
            data = data.decode(encoding or detect_encoding(data)).encode()
    except UnicodeError:
        raise HomeroomError(f"{path} is not text in a known encoding. Save it as UTF-8, or set `encoding`.") from None
    data = data.removeprefix(codecs.BOM_UTF8)
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def read_sheet(
    path: Path, settings: Settings, *, keep_empty: bool = False, is_reading: Callable[[str], bool] | None = None
) -> Sheet:
    """`keep_empty` keeps a CSV's rows of bare separators that lie between others, so that scored rows line up.

    A CSV's columns are text, but one whose name `is_reading` may come as numbers, which is quicker and smaller.
    """
    reader = {".parquet": _parquet, ".xlsx": _excel}.get(path.suffix.lower())
    with _reading(path):
        return reader(path, settings) if reader else _csv(path, settings, keep_empty, is_reading)


def read_pages(path: Path, settings: Settings) -> dict[str, Sheet]:
    """Every sheet of a workbook that holds a table, by name."""
    pages = {}
    with _reading(path), _workbook(path) as book:
        for name in book.sheet_names:
            with suppress(HomeroomError):
                pages[name] = _page(book, name, path, settings)
    return pages


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, *_DAMAGE, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: BaseException) -> HomeroomError:
    if isinstance(error, OSError) and error.strerror:
        return HomeroomError(f"Cannot read {path}: {error.strerror}. Check its name and permissions.")
    reason = str(error).partition("\n")[0][:120]
    return HomeroomError(f"{path} is empty, damaged or not what its name says ({reason}). Export it again.")


def _parquet(path: Path, settings: Settings) -> Sheet:
    from pyarrow.parquet import read_metadata  # type: ignore[import-untyped]  # slow to import, so only here

    with path.open("rb") as file:
        about = read_metadata(file)
    check_shape(path, about.num_rows, about.num_columns)
    size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    check_size(path, "bytes when unpacked", size)
    return frame_sheet(pl.read_parquet(path, glob=False), str(path), settings)


@contextmanager
def _workbook(path: Path) -> Iterator["fastexcel.ExcelReader"]:
    import fastexcel

    with zipfile.ZipFile(path) as archive:
        check_size(path, "bytes when unpacked", sum(part.file_size for part in archive.infolist()))
        for part in archive.namelist():
            if "worksheets/" in part:  # one cell in the far corner would make the reader allocate all before it
                xml = archive.read(part)
                letters = {found[1] for found in re.finditer(rb' r="([A-Z]+)\d', xml)}
                columns = (sum((code - 64) * 26**i for i, code in enumerate(name[:4][::-1])) for name in letters)
                rows = (int(found[1]) for found in re.finditer(rb'row r="(\d+)', xml))
                check_shape(path, max(rows, default=0), max(columns, default=0))
    try:
        yield fastexcel.read_excel(path)
    except fastexcel.FastExcelError as error:
        raise _unreadable(path, error) from None


def _excel(path: Path, settings: Settings) -> Sheet:
    with _workbook(path) as book:
        pages = (book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names)
        page = max(pages, key=lambda page: (page.visible == "visible", page.height * page.width))
        sheet = _page(book, page.name, path, settings)
    if len(book.sheet_names) > 1:
        sheet.notes.append(f"read only the largest sheet, {page.name!r}")
    return sheet


def _page(book: "fastexcel.ExcelReader", name: str, path: Path, settings: Settings) -> Sheet:
    grid = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    # As text, numbers come rounded to nine decimals.
    exact = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    grid = grid.with_columns(
        pl.when(text.cast(pl.Float64, strict=False) != number)
        .then(number.cast(pl.String))
        .otherwise(text)
        .alias(text.name)
        for text, number in zip(grid, exact, strict=True)
    )
    at, names = find_header(grid.head(HEAD).rows(), str(path))
    return grid_sheet(grid[at + 1 :], names, at + 2, str(path), settings)


def _csv(path: Path, settings: Settings, keep_empty: bool, is_reading: Callable[[str], bool] | None) -> Sheet:
    data = _utf8(path, settings.encoding)
    start = [line.decode(errors="ignore") for line in data[: 2**22].split(b"\n", 4 * HEAD)[: 4 * HEAD]]
    check_size(path, "columns", max(line.count(mark) for line in start[:HEAD] for mark in ",;\t") // 10)
    separator = find_separator(start[:HEAD])
    try:
        reader = csv.reader((line + "\n" for line in start), delimiter=separator, skipinitialspace=True)
        head, ends = zip(*((row, reader.line_num) for row in islice(reader, HEAD)), strict=True)
    except csv.Error:  # with these options, only a cell far over our limit
        check_size(path, "characters in one cell", csv.field_size_limit())
        raise
    at, names = find_header(head, str(path))
    width = max(len(names), *map(len, head[at:]))
    lines = _line_feeds(data) + (not data.endswith(b"\n")) - ends[at]
    check_shape(path, lines, width)

    def records(spaced: bool) -> Iterator[list[str]]:
        below = islice(io.TextIOWrapper(io.BytesIO(data), "utf-8"), ends[at], None)
        reader = csv.reader(below, delimiter=separator, skipinitialspace=spaced, strict=True)
        row = at + 2
        try:
            for record in reader:
                check_shape(path, lines, len(record))
                yield record
                row += 1
        except csv.Error:
            raise HomeroomError(f"{path}, row {row}: a quotation mark is out of place. Close or remove it.") from None

    schema = {str(i): pl.String for i in range(width)}
    body = None
    if separator != " " and not any(f'{separator} "' in line for line in start):
        read = partial(pl.read_csv, data, has_header=False, separator=separator, skip_lines=ends[at])
        if is_reading and settings.decimal != "," and (typed := _plain_columns(names, head[at + 1 :], is_reading)):
            with suppress(pl.exceptions.PolarsError):
                body = read(schema=schema | typed)
                # A comma in any cell may be a decimal mark, which the spelling of every number helps to tell.
                if any(body[name].str.contains(",", literal=True).any() for name in schema.keys() - typed):
                    body = None
        if body is None:
            with suppress(pl.exceptions.PolarsError):
                body = read(schema=schema)
    if body is None:  # ragged rows, or quotation marks inside cells: slower, but it can name the row
        columns = zip_longest(schema, *records(spaced=True))
        body = pl.DataFrame(
            [pl.Series(str(i), cells[1:], pl.String).replace("", None) for i, cells in enumerate(columns)]
        )
    kept = None
    if keep_empty and empty_rows(body).any():
        kept = np.array([len(record) > 1 or record == [""] for record in records(spaced=False)])
    return grid_sheet(body, names, at + 2, str(path), settings, kept)


def _line_feeds(data: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[at : at + 2**18] == 10)) for at in range(0, len(codes), 2**18))


def _plain_columns(names: list[str], rows: Sequence[list[str]], is_reading: Callable[[str], bool]) -> dict[str, Any]:
    """The schema of the readings that start with numbers in their plainest spelling."""
    if any("," in "".join(row) for row in rows) or VALUES & set(map(key, names)):  # a long table's tags are text
        return {}
    columns = zip(names, zip_longest(*rows[:10], fillvalue=""), strict=False)
    return {
        str(i): pl.Float64
        for i, (name, cells) in enumerate(columns)
        if name and any(cells) and all(map(_PLAIN.fullmatch, cells)) and is_reading(name)
    }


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
