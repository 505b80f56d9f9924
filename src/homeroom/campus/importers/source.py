"""What all importers share: finding the files, reading named columns, and the summary."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from homeroom.campus.names import listing
from homeroom.campus.sheet import Sheet
from homeroom.campus.time_columns import drafted_time_columns
from homeroom.campus.times import Kin, read_times
from homeroom.errors import HomeroomError

CSV = r"\.csv(\.gz)?$"


@dataclass(frozen=True)
class Imported:
    train: Path  # the campus
    test: Path | None
    rooms: tuple[str, ...]
    tasks: tuple[str, ...]
    train_rows: int
    test_rows: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Dataset:
    """A public set. `read` gives a file's task, and its rows with their SERIES and, if they have one, their ORDER."""

    credit: str
    labels: str  # where they come from
    pattern: str  # of the files' names
    expected: str  # the same, in words
    read: Callable[[Path], tuple[str, pl.DataFrame]]
    settings: dict[str, str]  # each task's lines of homeroom.toml
    hold_out_series: bool = False
    labelled_series: bool = False  # each series is of one class
    make_labels: Callable[[pl.DataFrame, np.random.Generator], pl.DataFrame] | None = None


def gather(given: Sequence[Path], pattern: str, expected: str) -> tuple[list[Path], list[str]]:
    """The files whose names match, among those given and in the folders given, each once; and notes on the rest."""
    found: dict[Path, Path] = {}
    skipped = []
    for path in map(Path, given):
        if not path.exists():
            raise HomeroomError(f"{path} does not exist. Check its name.")
        inside = [file for file in sorted(path.rglob("*")) if not _hidden(file.relative_to(path))]
        for file in filter(Path.is_file, inside if path.is_dir() else [path]):
            if re.search(pattern, file.name, re.IGNORECASE):
                found.setdefault(file.resolve(), file)
            else:
                skipped.append(file.name)
    if not found:
        raise HomeroomError(f"Found nothing to import in {listing(map(str, given)) or 'no files'}. Give {expected}.")
    return list(found.values()), [f"skipped {listing(skipped)}: only {expected} are read"] if skipped else []


def _hidden(path: Path) -> bool:
    return any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)


def column(sheet: Sheet, *names: str) -> pl.Series:
    """The first of these columns that the sheet has."""
    for name in names:
        if (found := sheet.get(name)) is not None:
            return found
    raise HomeroomError(
        f"{sheet.source} has no column {names[0]!r}, only {listing(sheet.names)}. "
        "Give the data set's own files, with their headers unchanged."
    )


def number(sheet: Sheet, *names: str) -> pl.Series:
    cells = column(sheet, *names)
    sheet.settle_decimal([cells])
    read = sheet.numbers(cells)
    if read.words:
        sheet.refuse(cells, cells.is_in(list(read.words)), "is not a number. Mend or remove the row.")
    return read.values.fill_nan(None)


def moments(sheet: Sheet, name: str) -> pl.Series:
    """Wall-clock times, from this column and from the time of day if that is in another."""
    column(sheet, name)
    return read_times(sheet, drafted_time_columns(sheet, name, sheet.names), [], Kin()).dt.replace_time_zone(None)
