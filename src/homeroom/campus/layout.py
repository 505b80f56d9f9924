"""Which folders of a campus are rooms, and which files are their tasks."""

import re
from pathlib import Path

from homeroom.campus.files import SUFFIX
from homeroom.campus.settings import FILE_NAME
from homeroom.campus.table import Note
from homeroom.errors import HomeroomError

ROSTER = "roster.csv"
REFUSED, AGREED = "without-consent.csv", "with-consent.csv"
LISTS = (REFUSED, AGREED)
_HIDDEN = re.compile(r"\.|~\$|__MACOSX$|__pycache__$|thumbs\.db$|desktop\.ini$|homeroom-\w+\.jsonl", re.IGNORECASE)
_PROSE = re.compile(r"(readme|licen[cs]e|notes?|说明)\.txt", re.IGNORECASE)
_SCORED = re.compile(rb"\xef\xbb\xbf(.*,)?(score,alert,reason|prediction|peak,reason,action|hours_above_1500)\b")


class NoRooms(HomeroomError):
    pass


def find_files(folder: Path) -> tuple[dict[str, dict[str, list[Path]]], list[Note]]:
    """The files of each room and task, in the order of their names, and notes on what was skipped."""
    if not folder.is_dir():
        raise HomeroomError(f"{folder} is not a folder. Give the campus: a folder that holds one folder for each room.")
    rooms: dict[str, dict[str, list[Path]]] = {}
    notes = []
    try:
        for room in _entries(folder):
            if room.name in (FILE_NAME, ROSTER, *LISTS):
                continue
            skipped: list[str] = []
            if not room.is_dir() or is_foreign(room) or holds_episodes(room):
                notes.append(Note(None, None, f"skipped {room.name}, which is not a room's folder"))
                continue
            for entry in _entries(room):
                if entry.name not in LISTS and (files := _tables(entry, 0, skipped)):
                    task = entry.name if entry.is_dir() else SUFFIX.sub("", entry.name)
                    rooms.setdefault(room.name, {}).setdefault(task, []).extend(files)
            if room.name in rooms:
                notes += [Note(room.name, None, text) for text in skipped]
            else:
                notes.append(Note(None, None, f"skipped {room.name}, which holds no CSV, Parquet or xlsx readings"))
    except OSError as error:
        raise HomeroomError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.") from None
    if not rooms:
        raise NoRooms(
            f"{folder} has no rooms. Put each room's CSV, Parquet or xlsx files in a folder of its own, "
            f"such as {folder / 'room-01' / 'band.csv'}."
        )
    return rooms, notes


def _entries(folder: Path) -> list[Path]:
    """In natural order, so that day-2 comes before day-10."""
    visible = (entry for entry in folder.iterdir() if not _HIDDEN.match(entry.name))
    return sorted(visible, key=lambda entry: (re.sub(r"\d+", lambda n: n[0].zfill(20), entry.name), entry.name))


def is_foreign(folder: Path) -> bool:
    """Whether a folder is a run, or another campus."""
    return (folder / "run.json").exists() or (folder / FILE_NAME).exists()


def holds_episodes(folder: Path) -> bool:
    """Whether `score` wrote into this folder."""
    return (path := folder / "episodes.csv").is_file() and is_scored(path)


def is_scored(path: Path) -> bool:
    """Whether `score` wrote this file."""
    with path.open("rb") as file:
        return bool(_SCORED.match(file.readline(10_000)))


def _tables(path: Path, depth: int, skipped: list[str]) -> list[Path]:
    if path.is_dir():
        if depth < 4 and not is_foreign(path):
            return [file for entry in _entries(path) for file in _tables(entry, depth + 1, skipped)]
    elif SUFFIX.search(path.name) and not _PROSE.fullmatch(path.name):
        if not path.is_file():
            raise HomeroomError(f"{path} is missing: it is a broken link, or no ordinary file. Restore or remove it.")
        if not (depth and is_scored(path)):
            return [path]
    skipped.append(f"skipped {path}, which is not a CSV, Parquet or xlsx file of readings")
    return []
