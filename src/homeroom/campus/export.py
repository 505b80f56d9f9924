"""Files that are safe to open in a spreadsheet."""

from pathlib import Path

import polars as pl

from homeroom.storage import new_file, writing

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^[+-](([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[0-9]+([.,][0-9]+)+)$"


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """Write a CSV in one step, with its text defused."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    # Excel reads UTF-8 only after a byte-order mark. A lone null must be quoted, or its line is blank and gets skipped.
    with new_file(path) as file:
        defused(frame).write_csv(file, include_bom=True, null_value='""' if frame.width == 1 else "")


def defused(frame: pl.DataFrame) -> pl.DataFrame:
    """Text that a spreadsheet would run gets an apostrophe; a signed number stays as it is."""
    names = _defused(pl.Series(frame.columns, dtype=pl.String))
    columns = [_defused(column) if column.dtype in (pl.String, pl.Categorical, pl.Enum) else column for column in frame]
    return pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])


def _defused(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String)
    if not (risky := text.str.contains(_FORMULA)).any():
        return text
    return ("'" + text).zip_with((risky & ~text.str.contains(_NUMBER)).fill_null(False), text)
