"""`forget`: plan an erasure, then carry it out.

Each file is replaced in one step and nothing is remembered between calls, so after an interruption the same call
finishes the work. That is why rooms are refitted even when no row is left to remove.
"""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

import fastexcel
import polars as pl

from homeroom.api.options import settings_for
from homeroom.api.stages import Observer, unobserved
from homeroom.campus.cells import identifier, person_id, translate
from homeroom.campus.export import write_table
from homeroom.campus.files import SUFFIX
from homeroom.campus.layout import LISTS, holds_episodes
from homeroom.campus.lists import read_list
from homeroom.campus.names import listing
from homeroom.campus.people import is_distinctive, is_mangled
from homeroom.campus.settings import Settings
from homeroom.campus.times import Kin
from homeroom.episodes.store import FOLDER
from homeroom.errors import HomeroomError
from homeroom.privacy.accounting import guessing_odds
from homeroom.rights import survey
from homeroom.rights.episodes import Traces, unwatched
from homeroom.rights.mentions import mentions
from homeroom.rights.refitting import exposed_parts, places_of, refit, remove
from homeroom.rights.rewriting import Cut, rewritten
from homeroom.rights.survey import Request
from homeroom.runs.manifest import Manifest
from homeroom.runs.run import Run, unfinished
from homeroom.storage import changing, is_taken, new_folder, stamp, write_file, writing

_DRAFT = re.compile(r"\..+\.(csv|tsv|txt|gz|xlsx|parquet|safetensors|episode|rows|jsonl?)\.[a-z0-9_]{8}", re.IGNORECASE)


@dataclass(frozen=True)
class Change:
    path: Path
    removed: dict[str, pl.DataFrame]  # the rows that go, by the workbook's sheet or under ""
    kept: int  # rows
    renamed: int  # ids that stand in other rows
    content: bytes | None  # None for a file that goes, since no row is left in it

    @property
    def rows(self) -> int:
        return sum(map(len, self.removed.values()))


@dataclass
class Erasure:
    """What would be done. Making it changes nothing."""

    run: Path
    campus: Path
    request: Request
    manifest: Manifest
    changes: list[Change] = field(default_factory=list)
    leftovers: list[Path] = field(default_factory=list)  # of interrupted runs and writes
    episodes: dict[Path, Traces] = field(default_factory=dict)  # by the folder of each room that has been watched
    doubtful: list[tuple[str, str]] = field(default_factory=list)  # the models that may hold the rows
    stamps: dict[Path, object] = field(default_factory=dict)  # of the files that the plan rests on, before it read them
    found: set[str] = field(default_factory=set)  # the digests of the ids that have rows
    perhaps: dict[Path, frozenset[str]] = field(default_factory=dict)  # those that a file's other rows may be about
    notes: list[str] = field(default_factory=list)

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

    @cached_property
    def doubts(self) -> set[Path]:
        """Files with rows that may be about someone for whom none was found, as under a card's short number."""
        return {path for path, people in self.perhaps.items() if people - self.found}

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
        """Returns the files that still spell one of the ids, which someone must look at."""
        with changing(run=self.run, campus=self.campus):
            with unwatched(self.campus):
                self._erase()
            if self.run.exists():
                refit(Run(self.run), self.campus, self.doubtful, self.request.people, observe)
            files = (path for root in self._roots for folder in survey.walk(root, []) for path in folder)
            return [path for path in files if path in self.doubts or mentions(path, self.request.ids)]

    def _erase(self) -> None:
        now = {path: stamp(path) for path in self.stamps} | _run_stamps(self.run)
        if changed := [path for path, version in now.items() if version != self.stamps.get(path)]:
            raise HomeroomError(f"{changed[0]} has changed since it was read. Nothing was erased; try again.")
        for path in self.leftovers:
            remove(path)
        # Episodes go first: only the rows tell which devices were the person's.
        for room, traces in self.episodes.items():
            traces.clear(room)
        for change in self.changes:
            if change.path not in self.leftovers:
                _apply(change)
            folder = change.path.parent
            if change.content is None and self.request.people.mentioned(folder.name) and not is_taken(folder):
                remove(folder)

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
) -> Erasure:
    """Find the rows of each `person` and of those listed in the file `people`, or those more than `older_than` days
    old, in a campus's folder and in its run."""
    run, campus, request = Path(run), Path(campus), _request(person, people, older_than, room)
    request = replace(request, column=column)
    if not campus.is_dir():
        raise HomeroomError(f"{campus} is not a folder. Name the run first, then the campus.")
    if room is not None and not (campus / room).is_dir():
        raise HomeroomError(f"{campus} has no room {room!r}. Give --room the name of its folder.")
    stamps = _run_stamps(run)
    opened = Run(unfinished(run) if not run.exists() and unfinished(run).exists() else run)
    erasure = Erasure(run, campus, request, opened.manifest, leftovers=exposed_parts(unfinished(run)), stamps=stamps)
    earlier = unfinished(run).with_name(f"{unfinished(run).name}.earlier")  # a crash's, while a run was overwritten
    erasure.leftovers += [earlier] * earlier.is_dir()
    places, devices = places_of(campus, opened), {True: set(request.ids), False: set[str]()}
    with unwatched(campus):
        for path, cuts in _cuts(erasure, {path for files in places.values() for path in files}, devices):
            erasure.changes.append(_change(path, cuts, is_list=path.parent == campus or path.name in LISTS))
    traces = Traces.of(devices[True], devices[False], request.before)
    watched = (folder.parent for folder in sorted(campus.glob(f"*/{FOLDER}")))
    erasure.episodes = {folder: traces for folder in watched if room in (None, folder.name)}
    _check_rooms(erasure, places)
    _mark_models(erasure, opened, places)
    if request.ids:
        erasure.notes.append(f"rows were found for {len(erasure.found):,} of the {len(request.ids):,} ids")
    erasure.notes += [
        f"{path} has an id in another column or a longer name, and keeps those rows; --column NAME says where to look"
        for path in sorted(erasure.doubts)
    ]
    if not all(map(is_distinctive, request.ids)):
        erasure.notes.append("so short an id is looked for only in columns of people, not inside device ids or text")
    return erasure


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


def _check_rooms(erasure: Erasure, places: dict[tuple[str, str], list[Path]]) -> None:
    changed, tasks = {change.path for change in erasure.changes if change.rows}, erasure.manifest.campus.tasks
    local = (place for place, files in places.items() if place[1] in tasks and changed.intersection(files))
    rooms = sorted({room for room, name in local if tasks[name].local_ids})
    if erasure.request.ids and len(rooms) > 1:
        raise HomeroomError(f"Ids restart in each room, and {listing(rooms)} each have this one. Add --room NAME.")


def _mark_models(erasure: Erasure, run: Run, places: dict[tuple[str, str], list[Path]]) -> None:
    """Find the models and the histories that may hold the rows."""
    request, changed = erasure.request, {change.path for change in erasure.changes if change.rows}
    gone = {change.path for change in erasure.changes if change.content is None}
    for room, name in run.places if erasure.run.exists() else ():
        task, files = run.manifest.campus.task_of(room, name), set(places.get((room, name), ()))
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


def _cuts(erasure: Erasure, read: set[Path], devices: dict[bool, set[str]]) -> Iterator[tuple[Path, list[Cut]]]:
    """Each file that changes. `devices` gains the ids that are in the people's rows, and in other rows."""
    manifest, request, foreign, untimed, seen = erasure.manifest, erasure.request, list[Path](), 0, set[Path]()
    settings = settings_for(manifest.settings, erasure.campus, None)
    for root in [root for root in (erasure.campus, erasure.run) if root.is_dir()]:
        for paths in survey.walk(root, foreign):
            erasure.leftovers += [path for path in paths if _DRAFT.fullmatch(path.name)]
            # A digest quotes readings, and does not say whose.
            digests = [path for path in paths if path.name == "digest.txt" and holds_episodes(path.parent)]
            erasure.leftovers += digests
            pages, stamps = {}, {path: stamp(path) for path in paths}
            # Beside the rooms' folders lie lists, not readings, and their dates are no age.
            for path in (path for path in paths if request.ids or (path.parent != root and path.name not in LISTS)):
                if (
                    path in digests
                    or path.resolve() in seen
                    or (request.room and request.room not in path.relative_to(root).parts)
                ):
                    continue
                seen.add(path.resolve())
                if path.name in LISTS:
                    if (cut := survey.list_cut(path, settings, request.people)).rows.any():
                        erasure.stamps[path] = stamps[path]
                        yield path, [cut]
                    continue
                try:
                    pages[path] = survey.pages_of(path, root, settings, manifest.campus.tasks)
                except HomeroomError:
                    if path in read or root == erasure.run or (path.parent == root and path.suffix == ".csv"):
                        raise
                    erasure.notes += [f"{path} is no table that can be read"] * (path.suffix != ".txt")
            dated = [page for own in pages.values() for page in own if request.before]
            kin = Kin([(page.sheet, date) for page in dated for date in page.when[:1]])
            for path, own in pages.items():
                cuts = [survey.cut(page, request, kin) for page in own]
                untimed += bool(request.before and SUFFIX.search(path.name) and not any(page.when for page in own))
                for page, cut in zip(own, cuts, strict=True) if request.ids else ():
                    erasure.found |= cut.found
                    erasure.perhaps[path] = cut.perhaps | erasure.perhaps.get(path, frozenset())
                    for column, theirs in ((column, theirs) for column in page.devices for theirs in (True, False)):
                        devices[theirs].update(
                            translate(column.filter(cut.rows == theirs), identifier).drop_nulls().unique()
                        )
                if cuts := [cut for cut in cuts if cut.rows.any() or cut.renames]:
                    erasure.stamps.setdefault(path, stamps[path])
                    yield path, cuts
    ours = {root.resolve() for root in (erasure.run, unfinished(erasure.run))}
    erasure.notes += [
        f"{path} is another run or campus: erase there too" for path in foreign if path.resolve() not in ours
    ]
    erasure.notes += [f"files without times, whose rows have no age and stay: {untimed:,}"] * bool(untimed)


def _change(path: Path, cuts: list[Cut], *, is_list: bool) -> Change:
    kept = sum(int((~cut.rows).sum()) for cut in cuts)
    removed = {cut.page: cut.removed for cut in cuts if cut.rows.any()}
    # A file of readings without a row would stop training. A workbook may hold more than its tables.
    stays = kept or is_list or _has_other_pages(path, cuts)
    return Change(path, removed, kept, sum(len(cut.renames) for cut in cuts), rewritten(path, cuts) if stays else None)


def _has_other_pages(path: Path, cuts: list[Cut]) -> bool:
    return bool(cuts[0].page) and len(fastexcel.read_excel(path).sheet_names) > len(cuts)


def _apply(change: Change) -> None:
    if change.content is None:
        remove(change.path)
        return
    with writing(change.path):
        before = change.path.stat()
        write_file(change.path.resolve(), change.content)
        change.path.chmod(before.st_mode)
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # or the recorder that owns the file could no longer add to it
            os.chown(change.path, before.st_uid, before.st_gid)
