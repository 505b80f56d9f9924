"""Scored files."""

from pathlib import Path

import polars as pl

from homeroom.storage import write_file


def write_table(frame: pl.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, frame.write_csv().encode("utf-8-sig"))
