"""The edge's data: its room's files, and the rows among them that may feed releases."""

import os
import re
from pathlib import Path

from homeroom.api.options import settings_for
from homeroom.campus.layout import LISTS, ROSTER
from homeroom.campus.loading import Campus, find_settings, load_campus
from homeroom.campus.schema import Schema
from homeroom.campus.settings import FILE_NAME
from homeroom.deploy.kit import Kit
from homeroom.episodes.marks import marked_tables
from homeroom.errors import HomeroomError
from homeroom.federation.rows import Rows, gather, no_rows
from homeroom.privacy.ledger import FILE_NAME as LEDGER
from homeroom.privacy.ledger import Ledger, ledger_of
from homeroom.privacy.masks import MOST_UNITS
from homeroom.privacy.units import units_of
from homeroom.storage import writing

_CAMPUS_FILES = re.compile(rf"{re.escape(ROSTER)}$|{re.escape(FILE_NAME)}$|(?i:with(out)?.consent)")


def _folders(data: Path, room: str) -> tuple[Path, Path]:
    """The campus's folder and the room's. `data` is either, and both where it is not named after the room."""
    if not data.is_dir():
        raise HomeroomError(f"{data} is not a folder. Give --data the folder that holds {room}'s files.")
    folder = (data / room if (data / room).is_dir() else data).absolute()
    return folder.parent if folder.name == room else folder, folder


class EdgeData:
    def __init__(self, kit: Kit, data: Path) -> None:
        self.room, charter = kit.card.name, kit.card.charter
        self._tasks = charter.tasks
        view = _view(kit.folder / "data-links", data, self.room)
        # The room's own [privacy] outranks the kit's, key by key.
        own, self._folder = find_settings(view).privacy, _folders(data, self.room)[0]
        self.privacy = charter.settings.privacy.model_copy(update=own.model_dump(exclude_unset=True))
        self._ledger = own.ledger or find_settings(self._folder).privacy.ledger
        known = Schema(tasks=charter.tasks, rooms={})
        self.campus: Campus = load_campus(view, settings_for(charter.settings, view, None), known=known)
        tables = marked_tables(self.campus.public_tables, self.campus.tables, view)[self.room]
        self._tables = {name: one for name, one in tables.items() if name in charter.tasks}
        if not self._tables:
            raise HomeroomError(
                f"{data} has no file for any of the tasks {', '.join(charter.tasks)}. "
                f"Give --data the folder that holds {self.room}'s files, each named after its task."
            )
        if sum(map(len, self._tables.values())) > MOST_UNITS:
            raise HomeroomError(f"{data} has over {MOST_UNITS:,} rows, which could overflow a sum. Remove old ones.")

        # An edge cannot see where else a person has rows, so only the roster can make this their home.
        self._units = units_of({self.room: self._tables}, self.campus.roster, whole_campus=False)
        self.notes = [*self.campus.notes, *self._units.notes]
        counts = [note for note in self.campus.notes if note.task is None and note.text.startswith(LISTS)]
        self.warnings = [*counts, *self.campus.withheld, *self._units.notes]

    def ledger(self, named: Path | None) -> Ledger:
        """The campus's, which `train` on the same folder keeps too; else the room's, if only that can be written."""
        own = None if os.access(self._folder, os.W_OK) else self._folder / self.room / LEDGER
        return ledger_of(self._folder, named or self._ledger or own, self.room)

    def rows(self, index: int) -> dict[str, Rows]:
        """For every task of the kit, as the room with this `index`."""
        return {
            name: gather({index: self._tables[name]}, {index: self._units.of[self.room, name]})
            if name in self._tables
            else no_rows(task)
            for name, task in self._tasks.items()
        }


def _view(view: Path, data: Path, room: str) -> Path:
    """A campus of this room alone, made of links, so that no other room's folder is ever read."""
    campus, folder = _folders(data, room)
    with writing(view):
        (view / room).mkdir(parents=True, exist_ok=True)
        for link in filter(Path.is_symlink, [*view.iterdir(), *(view / room).iterdir()]):
            link.unlink()
        # The room's own roster and settings outrank the campus's. Lists of people without consent count in both places.
        links = {view / entry.name: entry for entry in campus.iterdir() if _CAMPUS_FILES.match(entry.name)}
        for entry in folder.iterdir():
            links[(view if entry.name in (ROSTER, FILE_NAME) else view / room) / entry.name] = entry
        for link, entry in links.items():
            link.symlink_to(entry)
    return view
