"""The roster: each person's home room."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from homeroom.campus.cells import person_id, translate
from homeroom.campus.files import read_sheet
from homeroom.campus.names import IMPERSONAL, key, named_for, usual_role
from homeroom.campus.settings import Settings
from homeroom.errors import HomeroomError


def read_roster(path: Path, rooms: Iterable[str], settings: Settings) -> dict[str, str]:
    """The room of each person, with ids as tables hold them and rooms spelt as their folders are."""
    sheet = read_sheet(path, settings)
    others = [name for name in named_for("id", sheet.names) if usual_role(name)[1] != IMPERSONAL]
    ids = sheet.get(next(iter(named_for("person", sheet.names) + others), None))
    homes = next((sheet.columns[name] for name in ("room", "classroom", "教室") if name in sheet.columns), None)
    if ids is None or homes is None:
        raise HomeroomError(f"{path} needs the columns `person` and `room`. Start it with the line: person,room")
    spelt = {key(room): room for room in rooms}
    people = translate(ids, person_id)
    places = translate(homes, lambda room: spelt.get(key(room), room.strip()) or None)
    if (blank := people.is_null() | places.is_null()).any():
        sheet.refuse(ids, blank, "lacks a person or a room. Fill in the row, or remove it.")
    roster = dict(zip(people[::-1], places[::-1], strict=True))
    if (moved := places != pl.Series([roster[person] for person in people], dtype=pl.String)).any():
        sheet.refuse(ids, moved, "has another home room further up. Keep one row for each person.")
    return roster
