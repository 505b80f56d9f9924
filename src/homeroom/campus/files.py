"""From the bytes of a CSV, Excel or Parquet file to a sheet."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice, zip_longest
from pathlib import Path

import chardet
import fastexcel
import numpy as np
import polars as pl

from homeroom.campus.header import HEAD, empty_rows, find_header, grid_sheet
from homeroom.campus.limits import check_shape, check_size
from homeroom.campus.settings import Settings
from homeroom.campus.sheet import Sheet, frame_sheet
from homeroom.errors import HomeroomError

SUFFIX = re.compile(r"\.((csv|tsv|txt)(\.gz)?|gz|parquet|xlsx)$", re.IGNORECASE)
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "gb18030", "cp1252"]  # held to a few, or GBK passes for Big5
_DAMAGE = (EOFError, ValueError, zlib.error, zipfile.BadZipFile, fastexcel.FastExcelError, NotImplementedError)


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzipped."""
    chunks: list[bytes] = []
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            check_size(path, "bytes when unpacked", path.stat().st_size)
            while chunk := file.read(2**22):
                chunks.append(chunk)
                check_size(path, "bytes when unpacked", sum(map(len, chunks)))
    except (OSError, EOFError, zlib.error) as error:
        raise _unreadable(path, error) from None
    return b"".join(chunks)


def detect_encoding(data: bytes) -> str:
    return chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"] or "utf-8"


def read_text(path: Path, encoding: str | None = None) -> str:
    """A text file, gzipped or not, with every line ending in a line feed."""
    data = read_bytes(path)
    try:
        text = data.decode(encoding or detect_encoding(data)).removeprefix("\ufeff")
    except UnicodeError:
        raise HomeroomError(f"{path} is not text in a known encoding. Save it as UTF-8, or set `encoding`.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_sheet(path: Path, settings: Settings, *, keep_empty: bool = False) -> Sheet:
    """`keep_empty` keeps a CSV's rows of bare separators that lie between others, so that scored rows line up."""
    reader = {".parquet": _parquet, ".xlsx": _excel}.get(path.suffix.lower())
    with _reading(path):
        return reader(path, settings) if reader else _csv(path, settings, keep_empty)


def read_pages(path: Path, settings: Settings) -> dict[str, Sheet]:
    """Every sheet of a workbook that holds a table, by name."""
    pages = {}
    with _reading(path):
        book = _workbook(path)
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


def _workbook(path: Path) -> fastexcel.ExcelReader:
    with zipfile.ZipFile(path) as archive:
        check_size(path, "bytes when unpacked", sum(part.file_size for part in archive.infolist()))
        for part in archive.namelist():
            if "worksheets/" in part:  # one cell in the far corner would make the reader allocate all before it
                xml = archive.read(part)
                letters = {found[1] for found in re.finditer(rb' r="([A-Z]+)\d', xml)}
                columns = (sum((code - 64) * 26**i for i, code in enumerate(name[:4][::-1])) for name in letters)
                rows = (int(found[1]) for found in re.finditer(rb'row r="(\d+)', xml))
                check_shape(path, max(rows, default=0), max(columns, default=0))
    return fastexcel.read_excel(path)


def _excel(path: Path, settings: Settings) -> Sheet:
    book = _workbook(path)
    pages = (book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names)
    page = max(pages, key=lambda page: (page.visible == "visible", page.height * page.width))
    sheet = _page(book, page.name, path, settings)
    if len(book.sheet_names) > 1:
        sheet.notes.append(f"read only the largest sheet, {page.name!r}")
    return sheet


def _page(book: fastexcel.ExcelReader, name: str, path: Path, settings: Settings) -> Sheet:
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


def _csv(path: Path, settings: Settings, keep_empty: bool) -> Sheet:
    text = read_text(path, settings.encoding)
    start = text[: 2**20].split("\n", 4 * HEAD)[: 4 * HEAD]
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
    lines = text.count("\n") + (not text.endswith("\n")) - ends[at]
    check_shape(path, lines, width)

    def records(spaced: bool) -> Iterator[list[str]]:
        below = islice(io.StringIO(text), ends[at], None)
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
        with suppress(pl.exceptions.PolarsError):
            body = pl.read_csv(text.encode(), has_header=False, separator=separator, skip_lines=ends[at], schema=schema)
    if body is None:  # ragged rows, or quotation marks inside cells: slower, but it can name the row
        columns = zip_longest(schema, *records(spaced=True))
        body = pl.DataFrame(
            [pl.Series(str(i), cells[1:], pl.String).replace("", None) for i, cells in enumerate(columns)]
        )
    kept = None
    if keep_empty and empty_rows(body).any():
        kept = np.array([len(record) > 1 or record == [""] for record in records(spaced=False)])
    return grid_sheet(body, names, at + 2, str(path), settings, kept)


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
