"""From one big table to a campus. Its rows name their room, or it has columns for each room."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from homeroom.campus.cells import clean, identifier, translate
from homeroom.campus.export import defused
from homeroom.campus.files import SUFFIX, read_sheet
from homeroom.campus.importers.room_names import split_names
from homeroom.campus.importers.source import Imported, gather
from homeroom.campus.names import key, listing, suggestion, usual_role
from homeroom.campus.settings import Settings
from homeroom.campus.sheet import Sheet, by_key
from homeroom.campus.time_columns import drafted_time_columns
from homeroom.errors import HomeroomError
from homeroom.storage import new_folder

MOST_ROOMS = 10_000
_DEVICE_FILES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)  # names that Windows keeps for itself


def import_table(
    files: Sequence[Path], out: Path, *, room_column: str | None = None, task: str, reading: str | None = None
) -> Imported:
    """Write `out`/<room>/`task`.csv, with each row's other cells as they were spelt.

    Without a `room_column`, each column's name has its room. One that is only a room holds the `reading`.
    """
    if task != folder_name(task):
        raise HomeroomError(
            f"{task!r} cannot name a task's file. Use letters and digits, such as {folder_name(task)!r}."
        )
    paths, notes = gather(files, SUFFIX.pattern, "CSV, Parquet or xlsx files")
    folders: dict[str, str] = {}  # by the key of the room's name
    taken: set[str] = set()
    rows = 0
    with new_folder(Path(out)) as draft:
        for number, path in enumerate(paths, 1):
            sheet = read_sheet(path, Settings())
            tables = _by_row(sheet, room_column) if room_column else _by_column(sheet, reading)
            notes += [f"{path}: {note}" for note in sheet.notes]
            for room, own in tables.items():
                if key(room) not in folders:
                    folders[key(room)] = name = free_name(folder_name(room), taken)
                    taken.add(key(name))
                    notes += [f"room {room!r} is in the folder {name!r}"] if name != room else []
                # Files stay apart, since each may have its own columns, decimal mark and order of dates.
                target = (
                    draft / folders[key(room)] / (f"{task}.csv" if len(paths) == 1 else f"{task}/part-{number}.csv")
                )
                target.parent.mkdir(parents=True, exist_ok=True)
                # A spreadsheet would run some text of a CSV, and an apostrophe before it would change an id.
                if defused(own).equals(own):
                    # Semicolons say that `1.250` may be thousands.
                    own.write_csv(
                        target, separator=";" if own.width > 1 and sheet.dialect.get("separator") == ";" else ","
                    )
                else:
                    own.write_parquet(target.with_suffix(".parquet"))
                rows += len(own)
        if not rows:
            raise HomeroomError(f"{listing(map(str, paths))} have a header but no rows. Export them again.")
    return Imported(Path(out), None, tuple(sorted(folders.values())), (task,), rows, 0, tuple(notes))


def _by_row(sheet: Sheet, room_column: str) -> dict[str, pl.DataFrame]:
    if (named := sheet.get(room_column)) is None:
        mend = suggestion(room_column, sheet.names) or f" Name one of {listing(sheet.names)}."
        raise HomeroomError(f"{sheet.source} has no column {room_column!r}.{mend}")
    rooms = translate(named, identifier)
    if rooms.has_nulls():
        sheet.refuse(named.cast(pl.String).fill_null(""), rooms.is_null(), "names no room. Fill it in.")
    if len(sheet.names) == 1 or rooms.n_unique() > MOST_ROOMS:
        raise HomeroomError(
            f"{sheet.source} is no table of readings by {room_column!r}. Check the file and the column."
        )
    spelt = {key(room): room for room in reversed(rooms.unique(maintain_order=True))}
    homes = translate(rooms, lambda room: spelt[key(room)]).alias(named.name)
    table = pl.DataFrame([homes if column is named else column for column in sheet.columns.values()])
    return {str(room): own for (room,), own in table.partition_by(named.name, as_dict=True, include_key=False).items()}


def _by_column(sheet: Sheet, reading: str | None) -> dict[str, pl.DataFrame]:
    when = drafted_time_columns(sheet, None, sheet.names)
    points = [name for name in sheet.names if not usual_role(name)[0] and name not in (column.name for column in when)]
    split, rooms = split_names(points, reading or ""), dict[str, tuple[str, list[pl.Series]]]()
    for name, (room, own) in split.items():
        rooms.setdefault(key(room), (room, []))[1].append(sheet.columns[key(name)].alias(own))
    has_room_column = any(key(name) in ("room", "classroom", "教室") for name in sheet.names)
    if len(rooms) < 2 or not when or has_room_column:
        raise HomeroomError(
            f"{sheet.source} is no table of times with columns for each room, such as 'Room 1 CO2'. "
            "Name the column that holds the room, with --room-column."
        )
    if bare := [name for name, (_, own) in split.items() if not own]:
        raise HomeroomError(
            f"If {listing(bare)} in {sheet.source} are rooms, say what they measure, as in --reading co2. "
            "Else name the column that holds the room, with --room-column."
        )
    readings = dict.fromkeys(own for _, own in split.values())
    sheet.notes.append(f"the rooms {listing(room for room, _ in rooms.values())} have the readings {listing(readings)}")
    if nowhere := [name for name in points if name not in split]:
        sheet.notes.append(f"columns that name no room, left out: {listing(nowhere)}")
    times = [column.alias("time") if column.name == "row" else column for column in when]  # that one had no name
    tables = {}
    for room, columns in rooms.values():
        table = pl.DataFrame(list(by_key([*times, *columns], f"{sheet.source}, for {room},").values()))
        table = table.filter(pl.any_horizontal(column.is_not_null() for column in columns))
        if len(table):
            tables[room] = table
        else:
            sheet.notes.append(f"{room!r} has no readings")
    return tables


def folder_name(text: str) -> str:
    """A visible name of one part that any file system takes. It has no dot, so it is none of a campus's own files."""
    name = re.sub(r"[^\w ()-]+", "-", clean(text))[:50].lstrip("_- ").rstrip("- ") or "room"
    return f"{name}-room" if _DEVICE_FILES.fullmatch(name) else name


def free_name(name: str, taken: set[str]) -> str:
    """`name`, numbered if another room has it already."""
    candidate, number = name, 1
    while key(candidate) in taken:
        number += 1
        candidate = f"{name}-{number}"
    return candidate
