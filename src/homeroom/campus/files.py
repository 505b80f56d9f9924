"""From a CSV, Excel or Parquet file to a sheet."""

import re
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from homeroom.campus import delimited, workbook
from homeroom.campus.limits import check_shape, check_size
from homeroom.campus.margins import grid_sheet
from homeroom.campus.settings import UNDECLARED, Settings, TaskSettings
from homeroom.campus.sheet import Sheet, frame_sheet
from homeroom.campus.text import unreadable
from homeroom.errors import HomeroomError

SUFFIX = re.compile(r"\.((csv|tsv|txt)(\.gz)?|gz|parquet|xlsx)$", re.IGNORECASE)
_DAMAGE = (EOFError, ValueError, zlib.error, zipfile.BadZipFile, NotImplementedError)


def read_sheet(
    path: Path, settings: Settings, declared: TaskSettings = UNDECLARED, *, keep_empty: bool = False
) -> Sheet:
    """`keep_empty` keeps a CSV's rows of bare separators that lie between others, so that scored rows line up."""
    settings, suffix = settings.under(declared), path.suffix.lower()
    with reading(path):
        if suffix == ".parquet":
            return frame_sheet(read_parquet(path), str(path), settings, declared)
        if suffix != ".xlsx":
            return grid_sheet(delimited.read_grid(path, settings, declared), str(path), settings, keep_empty=keep_empty)
        with workbook.opened(path) as book:
            page = workbook.chosen_page(book, path, declared)
            sheet = grid_sheet(workbook.read_grid(book, page, path, settings, declared), str(path), settings)
        if len(book.sheet_names) > 1 and declared.sheet is None:
            sheet.notes.append(f"read only the largest sheet, {page!r}")
        return sheet


def read_pages(path: Path, settings: Settings, declared: TaskSettings) -> dict[str, Sheet]:
    """Every sheet of a workbook that holds a table, by name."""
    pages, settings = {}, settings.under(declared)
    with reading(path), workbook.opened(path) as book:
        for name in book.sheet_names:
            with suppress(HomeroomError):
                pages[name] = grid_sheet(workbook.read_grid(book, name, path, settings, declared), str(path), settings)
    return pages


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a file into a message."""
    try:
        yield
    except (OSError, *_DAMAGE, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise unreadable(path, error) from None


def read_parquet(path: Path, wanted: Callable[[Any], bool] | None = None) -> pl.DataFrame:
    """All columns, or those whose Arrow fields are `wanted`."""
    from pyarrow.parquet import ParquetFile  # type: ignore[import-untyped]  # slow to import, so only here

    with path.open("rb") as stream, ParquetFile(stream) as file:
        about = file.metadata
        check_shape(path, about.num_rows, about.num_columns)
        size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        check_size(path, "bytes when unpacked", size)
        # A text that a dictionary holds once would otherwise be copied into each of its rows.
        texts = [field.name for field in file.schema_arrow if str(field.type) in ("string", "large_string")]
        names = wanted and [field.name for field in file.schema_arrow if wanted(field)]
        table = ParquetFile(stream, metadata=about, read_dictionary=texts).read(names)
    return pl.DataFrame([_series(field, column, path) for field, column in zip(table.schema, table, strict=True)])


def _series(field: Any, column: Any, path: Path) -> pl.Series:
    """An Arrow column in a type that polars has."""
    import pyarrow as pa  # type: ignore[import-untyped]

    kind = column.type
    extension = (
        getattr(kind, "extension_name", None) or (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    )
    if extension == "pandas.period":
        raise HomeroomError(f"{path}, column {field.name!r} holds pandas periods. Write them with .to_timestamp().")
    if isinstance(kind, pa.BaseExtensionType):
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
    if extension == "arrow.uuid":
        return pl.Series(field.name, [cell and str(uuid.UUID(bytes=cell)) for cell in column.to_pylist()], pl.String)
    if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):  # polars knows zones by name only
        column = column.cast(pa.timestamp(kind.unit, "UTC"))
    return pl.Series(field.name, column)
