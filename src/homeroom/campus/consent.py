"""The list of people without consent, whose rows are dropped as they are read."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from homeroom.campus.cells import as_text
from homeroom.campus.files import read_sheet
from homeroom.campus.layout import CONSENT
from homeroom.campus.people import People, person_column
from homeroom.campus.settings import Settings, TaskSettings
from homeroom.campus.sheet import Sheet, frame_sheet
from homeroom.errors import HomeroomError

KEY = "without-consent"  # among frames, where a room's name would be
_SPELLINGS = "[Ww][Ii][Tt][Hh][Oo][Uu][Tt]?[Cc][Oo][Nn][Ss][Ee][Nn][Tt]*"


def read_consent(source: str | Path | Mapping[str, Any], settings: Settings) -> People | None:
    """Those who are listed, beside the rooms' folders or in one. None if the campus has no list."""
    if isinstance(source, Mapping):
        return _given(source[KEY], settings) if KEY in source else None
    paths = [path for place in ("", "*/") for path in sorted(Path(source).glob(place + _SPELLINGS))]
    # A list under a slightly wrong name would be skipped, and everyone on it trained on.
    if wrong := [path for path in paths if path.name != CONSENT]:
        raise HomeroomError(f"{wrong[0]} is not read. Save the list as {CONSENT}, and remove this file.")
    lists = [_listed(read_sheet(path, settings)).digests for path in paths]
    return People(frozenset().union(*lists)) if paths else None


def _given(ids: Any, settings: Settings) -> People:
    if hasattr(ids, "columns"):
        return _listed(frame_sheet(ids, f"The frame for {KEY}", settings))
    if isinstance(ids, str | bytes | Mapping) or not isinstance(ids, Iterable):
        raise HomeroomError(f'Give "{KEY}" a list of ids, or a frame with a `person` column.')
    return People.of(map(str, ids))


def _listed(sheet: Sheet) -> People:
    if (ids := person_column(sheet, TaskSettings())) is None:
        raise HomeroomError(f"{sheet.source} needs a column of ids. Start it with the line: person")
    return People.of(as_text(ids).drop_nulls())


def withhold(sheet: Sheet, people: People, declared: TaskSettings, *, keep_places: bool) -> Sheet:
    """The sheet without these people's rows. With `keep_places` an empty row stands for each, so that rows line up."""
    if not people or not (theirs := people.rows(sheet, declared)).any():
        return sheet
    if keep_places:
        note = f"rows of people without consent, emptied before scoring: {theirs.sum():,}"
        columns = {name: column.zip_with(~theirs, column.clear(len(column))) for name, column in sheet.columns.items()}
        return replace(sheet, columns=columns, notes=[*sheet.notes, note])
    note = f"left out rows of people without consent: {theirs.sum():,}"
    columns = {name: column.filter(~theirs) for name, column in sheet.columns.items()}
    rows = pl.Series(sheet.rows).filter(~theirs)
    return replace(sheet, columns=columns, rows=rows.to_list(), notes=[*sheet.notes, note])
