"""From an Excel workbook to the cells of its sheets."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from homeroom.campus.header import HEAD, Grid, find_header
from homeroom.campus.limits import check_shape, check_size
from homeroom.campus.names import key, listing
from homeroom.campus.settings import FILE_NAME, Settings, TaskSettings
from homeroom.campus.text import unreadable
from homeroom.errors import HomeroomError

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_FILLED = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
_SPARSEST, _SMALL = 20, 1_000_000  # cells in the rectangle for each filled one, unless the rectangle is small


@contextmanager
def opened(path: Path) -> Iterator[ExcelReader]:
    import fastexcel

    with zipfile.ZipFile(path) as archive:
        check_size(path, "bytes when unpacked", sum(part.file_size for part in archive.infolist()))
        for part in archive.namelist():
            if "worksheets/" in part:
                _check_extent(archive.read(part), path)
    try:
        yield fastexcel.read_excel(path)
    except fastexcel.FastExcelError as error:
        raise unreadable(path, error) from None


def _check_extent(xml: bytes, path: Path) -> None:
    """The reader allocates the whole rectangle around the filled cells, however few they are."""
    filled, lowest, widest = 0, (0, b"A"), (1, b"A", b"1")
    for filled, cell in enumerate(_FILLED.finditer(xml), 1):  # noqa: B007
        lowest, widest = max(lowest, (int(cell[2]), cell[1])), max(widest, (len(cell[1]), cell[1], cell[2]))
    rows, columns = lowest[0], sum((code - 64) * 26**i for i, code in enumerate(widest[1][::-1]))
    if rows * columns > max(_SPARSEST * filled, _SMALL):
        far = listing(dict.fromkeys([f"{lowest[1].decode()}{rows}", (widest[1] + widest[2]).decode()]))
        raise HomeroomError(f"{path} has only {filled:,} cells, but reaches as far as {far}. Delete the stray cell.")
    check_shape(path, rows, columns)


def chosen_page(book: ExcelReader, path: Path, declared: TaskSettings) -> str:
    """The declared sheet, else the largest visible one."""
    if declared.sheet is not None:
        if not (found := [name for name in book.sheet_names if key(name) == key(declared.sheet)]):
            raise HomeroomError(f"{path} has no sheet {declared.sheet!r}, only {listing(book.sheet_names)}.")
        return found[0]
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    sizes, headers = {}, {}
    for name in book.sheet_names:
        page = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=HEAD, dtypes="string")
        sizes[name] = (page.visible == "visible", page.total_height * page.width)
        try:
            headers[name] = set(map(key, find_header(page.to_polars().rows(), name)[1])), sizes[name][0]
        except HomeroomError:
            headers[name] = {name}, False
    largest = max(sizes, key=sizes.__getitem__)
    # Or one pupil's rows could make another sheet the largest, and so put everyone else's in or out.
    if len(alike := [name for name in headers if headers[name] == headers[largest]]) > 1:
        raise HomeroomError(
            f"{path} has several sheets with the same columns ({listing(alike)}). Save each as a file in a folder "
            f"named after the task, or name the one to read as the task's `sheet` in {FILE_NAME}."
        )
    return largest


def read_grid(book: ExcelReader, name: str, path: Path, settings: Settings, declared: TaskSettings) -> Grid:
    texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    cells = pl.DataFrame([_spelt(text, number, settings) for text, number in zip(texts, numbers, strict=True)])
    at, names = find_header(cells.head(HEAD).rows(), str(path), declared.header_row)
    return Grid(cells[at + 1 :], names, at + 2, {"header_row": at + 1})


def _spelt(text: pl.Series, number: pl.Series, settings: Settings) -> pl.Series:
    # As text, numbers come rounded to nine decimals.
    text = number.cast(pl.String).zip_with((text.cast(pl.Float64, strict=False) != number).fill_null(False), text)
    if settings.decimal == ",":  # a cell that is a number has a point, whatever the language of the text around it
        text = text.str.replace(r"^(-?[1-9]\d{0,2}\.\d\d[1-9])$", "${1}0")
    # A time of day comes dated on the first day of the workbook's calendar.
    return text.str.replace(r"^(1899-12-3[01]|1904-01-01) ", "").alias(number.name)
