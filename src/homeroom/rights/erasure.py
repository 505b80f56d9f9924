"""`forget`: plan an erasure, then carry it out.

Each file is replaced in one step and no call relies on an earlier one, so after an interruption the same call
finishes the work. That is why rooms are refitted even when no row is left to remove.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import compress
from pathlib import Path

from homeroom.api.options import settings_for
from homeroom.api.rooms import workers_for
from homeroom.api.stages import Observer, unobserved
from homeroom.campus.cells import person_id
from homeroom.campus.export import write_table
from homeroom.campus.lists import read_list
from homeroom.campus.names import listing
from homeroom.campus.people import is_distinctive, is_mangled
from homeroom.campus.schema import Schema
from homeroom.campus.settings import Settings
from homeroom.cores import side_by_side
from homeroom.episodes.store import FOLDER
from homeroom.errors import HomeroomError
from homeroom.privacy.accounting import guessing_odds
from homeroom.rights import survey
from homeroom.rights.episodes import recorded_on
from homeroom.rights.mentions import mentions
from homeroom.rights.refitting import exposed_parts, places_of, refit, remove
from homeroom.rights.register import Erased, register
from homeroom.rights.search import Change, Search
from homeroom.rights.survey import Request
from homeroom.runs.manifest import Manifest
from homeroom.runs.run import Run, unfinished
from homeroom.storage import Lease, changing, is_taken, new_folder, stamp, write_file, writing


@dataclass
class Erasure:
    """What would be done. Making it changes nothing."""

    run: Path
    campus: Path
    request: Request
    manifest: Manifest
    search: Search
    places: dict[tuple[str, str], list[Path]]  # the files that training reads, by room and task
    stamps: dict[Path, object]  # of the run's files, before the plan read them
    leftovers: list[Path] = field(default_factory=list)  # of interrupted runs and writes
    doubtful: list[tuple[str, str]] = field(default_factory=list)  # the models that may hold the rows
    notes: list[str] = field(default_factory=list)

    @property
    def changes(self) -> list[Change]:
        return list(self.search.changes.values())

    @property
    def watched(self) -> list[Path]:
        """The folders of the rooms that have live episodes."""
        rooms = (folder.parent for folder in sorted(self.campus.glob(f"*/{FOLDER}")))
        return [room for room in rooms if self.request.room in (None, room.name)]

    @property
    def beyond_recall(self) -> str:
        """What erasure cannot undo."""
        manifest = self.manifest
        if manifest.protection == "alone":
            return "Nothing was shared in this run, so there is no shared model to recall."
        if manifest.protection == "none":
            return (
                "This run has no privacy guarantee, so its shared models are trained again without these rows. "
                "Copies made earlier cannot be recalled, and nothing bounds what they reveal."
            )
        spent = manifest.guarantee or manifest.settings.privacy
        odds = guessing_odds(spent.epsilon, spent.delta)
        by_row = [name for name, task in manifest.campus.tasks.items() if task.unit == "row"]
        return (
            "Shared models that were published cannot be recalled, and deleting rows does not untrain them. From even "
            f"odds, a guess at whether a pupil took part is right at most {odds:.0%} of the time "
            f"(ε = {spent.epsilon:.3g}, δ = {spent.delta:g}). Other runs on the same rows add to ε."
            + (f" In {', '.join(by_row)} that is for each row, which protects no pupil." if by_row else "")
        )

    @property
    def doubts(self) -> set[Path]:
        """Files with rows that may be about someone for whom none was found, as under a card's short number."""
        return {path for path, people in self.search.perhaps.items() if people - self.search.found}

    def export(self, out: str | Path) -> None:
        """Write the campus's rows that would go: a CSV for each of its files, at the same place under `out`."""
        if any(Path(out).resolve().is_relative_to(root.resolve()) for root in (self.run, self.campus)):
            raise HomeroomError(f"{out} lies in the run or the campus. Export to a folder outside both.")
        with new_folder(Path(out)) as draft:
            for change in self.changes:
                for page, rows in change.removed.items() if not change.path.is_relative_to(self.run) else ():
                    path = draft / change.path.relative_to(self.campus)
                    name = ".".join(filter(None, (path.name, page, "csv" * (path.suffix != ".csv"))))
                    write_table(rows, path.with_name(name.replace("/", "_")))

    def carry_out(self, observe: Observer = unobserved) -> list[Path]:
        """Returns the files that still spell one of the ids, which someone must look at.

        Rooms may be watched meanwhile. Each waits only while its own files are replaced.
        """
        with changing(run=self.run, campus=self.campus), workers_for(self.campus) as workers:
            self.erase()
            if self.run.exists():
                refit(Run(self.run), self.campus, self.doubtful, self.request.people, observe, workers)
            if not self.request.ids:
                return []
            files, doubts = (path for root in self._roots for own in survey.walk(root, []) for path in own), self.doubts
            paths = list(files)
            spelt = side_by_side(lambda path: path in doubts or mentions(path, self.request.ids), paths)
            return list(compress(paths, spelt))

    def erase(self) -> None:
        """The files alone, without fitting the rooms again. The caller holds the locks."""
        search = self.search
        before = {path: search.stamps[path] for path in search.changes if not recorded_on(path)} | self.stamps
        now = {path: stamp(path) for path in before} | _run_stamps(self.run)
        if changed := [path for path, version in now.items() if version != before.get(path)]:
            raise HomeroomError(f"{changed[0]} has changed since it was read. Nothing was erased; try again.")
        register(self.campus, [Erased.of(self.request)])
        done = set[Path]()
        # Episodes go first: only the rows tell which devices were the person's.
        for room in self.watched:
            with Lease(room / FOLDER).borrowed():
                search.catch_up(room)
                search.traces.clear(room)
                done |= self._apply(path for path in {*search.changes, *self.leftovers} if path.is_relative_to(room))
                search.traces.clear(room)  # the console may have indexed the old files again meanwhile
        self._apply({*search.changes, *self.leftovers} - done)

    def _apply(self, paths: Iterable[Path]) -> set[Path]:
        for path in sorted(chosen := set(paths)):
            change = self.search.changes.get(path)
            if change and change.content is not None and path not in self.leftovers:
                _replace(path, change.content)
                continue
            remove(path)
            if change and self.request.people.mentioned(path.parent.name) and not is_taken(path.parent):
                remove(path.parent)
        return chosen

    @property
    def _roots(self) -> list[Path]:
        return [root for root in (self.campus, self.run, unfinished(self.run)) if root.is_dir()]


def plan(
    run: str | Path,
    campus: str | Path,
    *,
    person: str | Iterable[str] | None = None,
    people: str | Path | None = None,
    older_than: float | None = None,
    room: str | None = None,
    column: str | None = None,
    untrained: bool = False,
) -> Erasure:
    """Find the rows of each `person` and of those listed in the file `people`, or those more than `older_than` days
    old, in a campus's folder and in its run. With `untrained`, the run need not exist yet."""
    request = replace(_request(person, people, older_than, room), column=column)
    return plan_for(Path(run), Path(campus), request, untrained=untrained)


def plan_for(run: Path, campus: Path, request: Request, *, untrained: bool = False) -> Erasure:
    if not campus.is_dir():
        raise HomeroomError(f"{campus} is not a folder. Name the run first, then the campus.")
    if request.room is not None and not (campus / request.room).is_dir():
        raise HomeroomError(f"{campus} has no room {request.room!r}. Give --room the name of its folder.")
    stamps, opened = _run_stamps(run), _opened(run, untrained)
    manifest, places = opened.manifest, places_of(campus, opened)
    read = {path for files in places.values() for path in files}
    search = Search(request, campus, settings_for(manifest.settings, campus, None), manifest.campus.tasks, read)
    for root in (campus, run) if run.is_dir() else (campus,):
        search.look(root)
    earlier = unfinished(run).with_name(f"{unfinished(run).name}.earlier")  # a crash's, while a run was overwritten
    leftovers = [*exposed_parts(unfinished(run)), *[earlier] * earlier.is_dir(), *search.leftovers]
    erasure = Erasure(run, campus, request, manifest, search, places, stamps, leftovers)
    _check_rooms(erasure)
    _remark(erasure)
    _mark_models(erasure, opened)
    return erasure


def _opened(run: Path, untrained: bool) -> Run:
    if not run.exists() and unfinished(run).exists():
        return Run(unfinished(run))
    if run.exists():
        return Run(run)
    if not untrained:
        raise HomeroomError(f"There is no run at {run}. Check its name, or add --untrained if there has been none yet.")
    nothing = Schema(tasks={}, rooms={})
    return Run(run, Manifest(id="", started=datetime.now(UTC), protection="alone", settings=Settings(), campus=nothing))


def _remark(erasure: Erasure) -> None:
    search, ids, notes = erasure.search, erasure.request.ids, erasure.notes
    ours = {root.resolve() for root in (erasure.run, unfinished(erasure.run))}
    notes += [f"{path} is no table that can be read" for path in search.unreadable]
    notes += [
        f"{path} is another run or campus: erase there too" for path in search.foreign if path.resolve() not in ours
    ]
    notes += [f"files without times, whose rows have no age and stay: {search.untimed:,}"] * bool(search.untimed)
    notes += [f"rows were found for {len(search.found):,} of the {len(ids):,} ids"] * bool(ids)
    notes += [
        f"{path} has an id in another column or a longer name, and keeps those rows; --column NAME says where to look"
        for path in sorted(erasure.doubts)
    ]
    if not all(map(is_distinctive, ids)):
        notes.append("so short an id is looked for only in columns of people, not inside device ids or text")


def _request(
    person: str | Iterable[str] | None, people: str | Path | None, older_than: float | None, room: str | None
) -> Request:
    if (person is None and people is None) == (older_than is None):
        raise HomeroomError("Give --person ID or --people FILE, or else --older-than DAYS.")
    if older_than is not None:
        if not 1 <= older_than <= 36_500:
            raise HomeroomError(f"--older-than is {older_than:g}. Give a number of days from 1 to 36,500.")
        return Request((), datetime.now(UTC) - timedelta(days=older_than), room)
    given = (
        [] if person is None else [person] if isinstance(person, str) or not isinstance(person, Iterable) else person
    )
    lines = read_list(Path(people), Settings()) if people is not None else []
    spelt = [*map(str, given), *(line.mangled or one for line in lines for one in line.sure)]
    for one in spelt or [""]:
        if not person_id(one) or is_mangled(one):
            raise HomeroomError(
                f"{one!r} is no id, or one that a spreadsheet has rounded. Give it as the files spell it."
            )
    return Request(tuple(dict.fromkeys(filter(None, map(person_id, spelt)))), None, room)


def _run_stamps(run: Path) -> dict[Path, object]:
    """`refresh` and `score --remember` may bring rows into these after the plan is made."""
    return {path: stamp(path) for path in (*run.glob("run.json"), *run.glob("rooms/*/*.history.parquet"))}


def _check_rooms(erasure: Erasure) -> None:
    changed, tasks = {change.path for change in erasure.changes if change.rows}, erasure.manifest.campus.tasks
    local = (place for place, files in erasure.places.items() if place[1] in tasks and changed.intersection(files))
    rooms = sorted({room for room, name in local if tasks[name].local_ids})
    if erasure.request.ids and len(rooms) > 1:
        raise HomeroomError(f"Ids restart in each room, and {listing(rooms)} each have this one. Add --room NAME.")


def _mark_models(erasure: Erasure, run: Run) -> None:
    """Find the models and the histories that may hold the rows."""
    request, changed = erasure.request, {change.path for change in erasure.changes if change.rows}
    gone = {change.path for change in erasure.changes if change.content is None}
    for room, name in run.places if erasure.run.exists() else ():
        task, files = run.manifest.campus.task_of(room, name), set(erasure.places.get((room, name), ()))
        if request.room not in (None, room):
            continue
        # A history has only the task's own person and device. It is made anew unless those told whose the rows were.
        history = run.history_path(room, name)
        if request.ids and history.exists() and (task.ids or (files & changed and history not in changed)):
            erasure.leftovers.append(history)
        named = any(map(request.people.mentioned, task.feature_names))
        if files & changed or named or (task.time if request.before else task.identity or task.ids):
            erasure.doubtful.append((room, name))
            erasure.notes += [f"{room} will have no rows for {name}, so its model is dropped"] * (files <= gone)


def _replace(path: Path, content: bytes) -> None:
    with writing(path):
        before = path.stat()
        write_file(path.resolve(), content)
        path.chmod(before.st_mode)
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # or the recorder that owns the file could no longer add to it
            os.chown(path, before.st_uid, before.st_gid)
