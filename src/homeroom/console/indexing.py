"""The job `files`: index each room's readings, and find the episodes in those files that no feed has judged."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from homeroom.api.stages import Observer, unobserved
from homeroom.campus.consent import list_paths
from homeroom.campus.layout import NoRooms, find_files
from homeroom.campus.loading import load_campus, parts_by_task
from homeroom.campus.people import Consent
from homeroom.campus.reader import read_parts
from homeroom.campus.schema import Task
from homeroom.campus.settings import FILE_NAME
from homeroom.campus.table import Table
from homeroom.console import jobs
from homeroom.console.site import Site
from homeroom.episodes import files, filing
from homeroom.episodes.episode import digest
from homeroom.episodes.files import Period, Place
from homeroom.episodes.readings import Part, Readings
from homeroom.episodes.store import FOLDER, Store
from homeroom.errors import HomeroomError
from homeroom.live.recording import Recording, day_of
from homeroom.runs import manifest
from homeroom.scoring.timeline import HOUR
from homeroom.storage import stamp

Parts = dict[tuple[str, str], list[Path]]  # a room's files, by task and part
_EXPORTED = ""  # the part that holds all of a task's files that no feed recorded; each recorded day is another
_PAUSE = 5.0  # seconds between passes, or four times as long as one took, up to a minute
_log = logging.getLogger("homeroom.console")


def follow(site: Site, stop: threading.Event) -> None:
    def signs() -> object:
        return [
            stamp(path) for path in (site.campus / FILE_NAME, site.run / manifest.FILE_NAME, *list_paths(site.campus))
        ]

    while not stop.is_set():
        began, before = time.monotonic(), signs()
        for _ in Pass(site).steps():
            if stop.is_set():
                return
        jobs.record("files")
        due = time.monotonic() + min(max(_PAUSE, 4 * (time.monotonic() - began)), 60)
        while time.monotonic() < due and signs() == before and not stop.wait(0.5):
            pass


def catch_up(site: Site, room: str, task: str) -> None:
    """Index the day that a feed is recording, for a page that cannot wait for the next pass."""
    folder, one = site.campus / room, Pass(site)
    recording = Recording(folder / task, one.settings)
    if day := next(filter(None, map(day_of, recording.files()[-1:])), None):
        readings = Readings(folder)
        one.index(readings, (room, task), day, recording.files(day), readings.parts().get((task, day), ("",))[0])


@contextmanager
def _kept_in(faults: list[HomeroomError]) -> Iterator[None]:
    try:
        yield
    except HomeroomError as fault:
        faults.append(fault)


@dataclass
class Pass:
    """One look at all of a campus's files. Only what has changed is read."""

    site: Site

    def __post_init__(self) -> None:
        setup = self.site.setup()
        self.run, self.settings = setup.run, setup.settings

    def steps(self, observe: Observer = unobserved) -> Iterator[None]:
        """Yields now and then, so that the caller can stop. A room that fails is raised once the others are done."""
        found, exported, faults = self._files(), dict[Place, Part](), list[HomeroomError]()
        rooms = sorted({*found, *(folder.parent.name for folder in self.site.campus.glob(f"[!.]*/{FOLDER}"))})
        for done, room in enumerate(rooms, 1):
            with _kept_in(faults):
                readings = Readings(self.site.campus / room)
                yield from self._index_room(readings, room, found.get(room, {}))
                parts = readings.parts().items()
                exported |= {(room, task): one for (task, part), one in parts if part == _EXPORTED and one.is_read}
            observe("Reading the files", done, len(rooms))
        periods = self._periods(found, exported)
        for done, (place, (period, is_latest)) in enumerate(periods.items(), 1):
            with _kept_in(faults):
                paths = found.get(place[0], {}).get((place[1], _EXPORTED), [])
                self._file(place, paths, exported[place].version if paths else "", period, is_latest)
            observe("Finding episodes", done, len(periods))
            yield
        if faults:
            raise faults[0]

    def _index_room(self, readings: Readings, room: str, parts: Parts) -> Iterator[None]:
        """The latest days first."""
        known = readings.parts()
        readings.drop(known.keys() - parts.keys())
        for (task, part), paths in sorted(parts.items(), key=lambda item: item[0][1], reverse=True):
            self.index(readings, (room, task), part, paths, known.get((task, part), ("",))[0])
            yield

    def _periods(self, found: dict[str, Parts], exported: dict[Place, Part]) -> dict[Place, tuple[Period | None, bool]]:
        """For each place to be judged: when it should have had readings, and whether its files are its latest.

        A feed tells of its own silences. Without one, the other rooms' files show how far the export reaches.
        """
        campus, own = self.site.campus, {place: part.period for place, part in exported.items()}
        present = {(room, task) for room, parts in found.items() for task, _ in parts}
        absent = [
            one for one in (self.run.places if self.run else ()) if one not in present and (campus / one[0]).is_dir()
        ]
        periods = {}
        for (room, task), period in files.covered(own, absent).items():
            is_recorded = any(name == task and part != _EXPORTED for name, part in found.get(room, ()))
            if not (self.site.has_feed or is_recorded or (campus / room / FOLDER / "listening").exists()):
                periods[room, task] = period, True
            elif (room, task) in own:
                periods[room, task] = own[room, task], False
        return periods

    def index(self, readings: Readings, place: Place, part: str, paths: list[Path], known: str) -> None:
        task = self._known(place)
        stamps = [(path.name, stamp(path)) for path in paths]
        if (version := digest(repr((stamps, self._reading, task and task.feature_names)))) == known:
            return
        try:
            table = self._read(place, paths)
        except HomeroomError:  # its text may quote a row
            _log.warning("%s, %s: some files cannot be read. `homeroom score` on the campus will say why.", *place)
            readings.put(task or Task(name=place[1]), part, version, None)
        else:
            readings.put(table.task, part, version, table)

    @cached_property
    def _reading(self) -> str:
        """All but the files that decides how their rows are read."""
        told = self.settings.model_dump_json(
            include={"timezone", "date_order", "decimal", "encoding", "missing", "tasks"}
        )
        return digest(repr((told, [(path.name, stamp(path)) for path in list_paths(self.site.campus)])))

    def _files(self) -> dict[str, Parts]:
        try:
            rooms = find_files(self.site.campus)[0]
        except NoRooms:
            return {}
        found: dict[str, Parts] = {}
        names = [*(self.run.manifest.campus.tasks if self.run else ()), *self.settings.tasks]
        for task, by_room in parts_by_task(rooms, names).items():
            for room, paths in by_room.items():
                for path in paths:
                    found.setdefault(room, {}).setdefault((task, day_of(path) or _EXPORTED), []).append(path)
        return found

    def _known(self, place: Place) -> Task | None:
        schema = self.run.manifest.campus if self.run else None
        return schema.task_of(*place) if schema and place[1] in schema.tasks else None

    def _read(self, place: Place, paths: list[Path]) -> Table:
        """A task that no run knows yet takes its columns from its last file."""
        if (task := self._known(place)) is None:
            own = {name: told for name, told in self.settings.tasks.items() if name == place[1]}
            campus = load_campus({place[0]: {place[1]: paths[-1]}}, self.settings.model_copy(update={"tasks": own}))
            task = campus.tables[place[0]][place[1]].task
        return read_parts(paths, task.model_copy(update={"consent": self._consent}), self.settings)[0]

    @cached_property
    def _consent(self) -> Consent:
        return self.site.consent()

    def _file(self, place: Place, paths: list[Path], version: str, period: Period | None, is_latest: bool) -> None:
        folder, settings = self.site.campus / place[0], self.settings
        rules = settings.episodes.levels, settings.episodes.problems, settings.holidays, settings.live.silent_minutes
        has_model = bool(self.run and place in self.run.places)
        version = digest(repr((version, rules, period and period[1] // HOUR, has_model, is_latest)))
        if Store(folder).filing(place[1])[0] != version:
            table = self._read(place, paths) if paths else None
            if task := table.task if table is not None else self._known(place):
                filing.file(folder, self.run, task, table, period, settings, version, is_latest=is_latest)
