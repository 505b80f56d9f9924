"""From one big table, whose rows name their room, to a campus."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from homeroom.campus.cells import clean, identifier, translate
from homeroom.campus.export import defused
from homeroom.campus.files import SUFFIX, read_sheet
from homeroom.campus.importers.source import Imported, gather
from homeroom.campus.names import key, listing, suggestion
from homeroom.campus.settings import Settings
from homeroom.errors import HomeroomError
from homeroom.storage import new_folder

MOST_ROOMS = 10_000
_DEVICE_FILES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)  # names that Windows keeps for itself


def import_table(files: Sequence[Path], out: Path, *, room_column: str, task: str) -> Imported:
    """Write `out`/<room>/`task`.csv, with each row's other cells as they were spelt."""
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
            if (named := sheet.get(room_column)) is None:
                mend = suggestion(room_column, sheet.names) or f" Name one of {listing(sheet.names)}."
                raise HomeroomError(f"{path} has no column {room_column!r}.{mend}")
            rooms = translate(named, identifier)
            if rooms.has_nulls():
                sheet.refuse(named.cast(pl.String).fill_null(""), rooms.is_null(), "names no room. Fill it in.")
            if len(sheet.names) == 1 or rooms.n_unique() > MOST_ROOMS:
                raise HomeroomError(
                    f"{path} is no table of readings by {room_column!r}. Check the file and the column."
                )
            notes += [f"{path}: {note}" for note in sheet.notes]
            for room in rooms.unique(maintain_order=True):
                if key(room) not in folders:
                    folders[key(room)] = name = free_name(folder_name(room), taken)
                    taken.add(key(name))
                    notes += [f"room {room!r} is in the folder {name!r}"] if name != room else []
            homes = translate(rooms, lambda room: folders[key(room)]).alias(named.name)
            table = pl.DataFrame([homes if column is named else column for column in sheet.columns.values()])
            for (name,), own in table.partition_by(named.name, as_dict=True, include_key=False).items():
                # Files stay apart, since each may have its own columns, decimal mark and order of dates.
                target = draft / name / (f"{task}.csv" if len(paths) == 1 else f"{task}/part-{number}.csv")
                target.parent.mkdir(parents=True, exist_ok=True)
                # A spreadsheet would run some text of a CSV, and an apostrophe before it would change an id.
                if defused(own).equals(own):
                    own.write_csv(target)
                else:
                    own.write_parquet(target.with_suffix(".parquet"))
            rows += len(sheet)
        if not rows:
            raise HomeroomError(f"{listing(map(str, paths))} have a header but no rows. Export them again.")
    return Imported(Path(out), None, tuple(sorted(folders.values())), (task,), rows, 0, tuple(notes))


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
