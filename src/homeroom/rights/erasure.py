"""`forget`: plan an erasure, then carry it out.

Each file is replaced in one step and nothing is remembered between calls, so after an interruption the same call
finishes the work. That is why rooms are refitted even when no row is left to remove.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import fastexcel
import polars as pl

from homeroom.api.marks import FOLDER
from homeroom.api.options import settings_for
from homeroom.api.stages import Observer, unobserved
from homeroom.campus.cells import identifier, person_id, translate
from homeroom.campus.export import write_table
from homeroom.campus.files import SUFFIX
from homeroom.campus.layout import CONSENT
from homeroom.campus.people import is_distinctive
from homeroom.campus.times import Kin
from homeroom.errors import HomeroomError
from homeroom.rights import survey
from homeroom.rights.episodes import Traces, unwatched
from homeroom.rights.refitting import exposed_parts, places_of, refit, remove
from homeroom.rights.rewriting import Cut, rewritten
from homeroom.rights.survey import Request
from homeroom.runs.manifest import Manifest
from homeroom.runs.run import Run, unfinished
from homeroom.storage import is_taken, new_folder, write_file, writing

_DRAFT = re.compile(r"\..+\.(csv|tsv|txt|gz|xlsx|parquet|safetensors|episode|rows|jsonl?)\.[a-z0-9_]{8}", re.IGNORECASE)


@dataclass(frozen=True)
class Change:
    path: Path
    removed: dict[str, pl.DataFrame]  # the rows that go, by the workbook's sheet or under ""
    kept: int  # rows
    renamed: int  # ids that stand in other rows
    content: bytes | None  # None for a file that goes, since no row is left in it
    stamp: tuple[int, int]  # its size and time when it was read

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
    episodes: dict[Path, bytes] = field(default_factory=dict)
    doubtful: list[tuple[str, str]] = field(default_factory=list)  # the models that may hold the rows
    notes: list[str] = field(default_factory=list)

    @property
    def beyond_recall(self) -> str:
        """What erasure cannot undo."""
        manifest = self.manifest
        if manifest.protection == "alone":
            return "Nothing left the rooms in this run, so there is no shared model to recall."
        if manifest.protection == "none":
            return (
                "This run has no privacy guarantee, so its shared models are trained again without these rows. "
                "Copies made earlier cannot be recalled, and nothing bounds what they reveal."
            )
        spent = manifest.guarantee or manifest.settings.privacy
        by_row = [name for name, task in manifest.campus.tasks.items() if not task.person]
        return (
            "Shared models that were published cannot be recalled, and deleting rows does not untrain them. With or "
            f"without any one person they would have been nearly the same: no conclusion drawn from them is more than "
            f"e^ε times as likely for it, except with chance δ (ε = {spent.epsilon:.3g}, δ = {spent.delta:g}). "
            "Other runs on the same rows add to ε."
            + (f" In {', '.join(by_row)} that holds for each row, and is weaker for many rows." if by_row else "")
        )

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
        """Returns the files that still spell the person's id, which someone must look at."""
        with unwatched(self.campus):
            if changed := [change.path for change in self.changes if _stamp(change.path) != change.stamp]:
                raise HomeroomError(f"{changed[0]} has changed since it was read. Nothing was erased; try again.")
            for path in self.leftovers:
                remove(path)
            # Episodes go first: only the rows tell which devices were the person's.
            for path, content in self.episodes.items():
                write_file(path, content)
            for change in self.changes:
                _apply(change)
                folder = change.path.parent
                if self.request.people.lend_name_to(folder.name) and not is_taken(folder):
                    remove(folder)
        if self.run.exists():
            refit(Run(self.run), self.campus, self.doubtful, observe)
        files = (path for root in self._roots for folder in survey.walk(root, []) for path in folder)
        return [path for path in files if self.request.person and survey.mentions(path, self.request.person)]

    @property
    def _roots(self) -> list[Path]:
        return [root for root in (self.campus, self.run, unfinished(self.run)) if root.is_dir()]


def plan(run: str | Path, campus: str | Path, *, person: str | None = None, older_than: float | None = None) -> Erasure:
    """Find the rows of `person`, or those more than `older_than` days old, in a campus's folder and in its run."""
    run, campus, request = Path(run), Path(campus), _request(person, older_than)
    if not campus.is_dir():
        raise HomeroomError(f"{campus} is not a folder. Name the run first, then the campus.")
    opened = Run(unfinished(run) if not run.exists() and unfinished(run).exists() else run)
    erasure = Erasure(run, campus, request, opened.manifest, leftovers=exposed_parts(unfinished(run)))
    earlier = unfinished(run).with_name(
        f"{unfinished(run).name}.earlier"
    )  # what a crash left of a run that was overwritten
    erasure.leftovers += [earlier] * earlier.is_dir()
    places, devices = places_of(campus, opened), {True: {request.person or ""} - {""}, False: set[str]()}
    with unwatched(campus):
        for path, cuts in _cuts(erasure, {path for files in places.values() for path in files}, devices):
            erasure.changes.append(_change(path, cuts, is_list=path.parent == campus or path.name == CONSENT))
        traces = Traces.of(devices[True], devices[False], request.before)
        for folder in sorted(campus.glob(f"*/{FOLDER}")):
            erasure.episodes |= traces.cleared(folder)
    gone = {change.path for change in erasure.changes if change.content is None}
    for room, name in opened.places if run.exists() else ():
        task, files = opened.manifest.campus.tasks[name], set(places.get((room, name), ()))
        if files & gone and request.person:  # only its name may have told whose the file was, and history has none
            erasure.leftovers.append(opened.history_path(room, name))
        if files & gone or (task.time if request.before else task.person or task.device):
            erasure.doubtful.append((room, name))
            erasure.notes += [f"{room} will have no rows for {name}, so its model is dropped"] * (files <= gone)
    if request.person and not is_distinctive(request.person):
        erasure.notes.append("so short an id is looked for only in columns of people, not inside device ids or text")
    return erasure


def _request(person: str | None, older_than: float | None) -> Request:
    if (person is None) == (older_than is None):
        raise HomeroomError("Give one of --person ID and --older-than DAYS.")
    if older_than is not None:
        if not 1 <= older_than <= 36_500:
            raise HomeroomError(f"--older-than is {older_than:g}. Give a number of days from 1 to 36,500.")
        return Request(None, datetime.now(UTC) - timedelta(days=older_than))
    if not (found := person_id(str(person))):
        raise HomeroomError(f"{person!r} is no id. Give --person as the files spell it.")
    return Request(found, None)


def _cuts(erasure: Erasure, read: set[Path], devices: dict[bool, set[str]]) -> Iterator[tuple[Path, list[Cut]]]:
    """Each file that changes. `devices` gains the ids that are in the person's rows, and in other rows."""
    manifest, request, foreign, untimed, seen = erasure.manifest, erasure.request, list[Path](), 0, set[Path]()
    settings = settings_for(manifest.settings, erasure.campus, None)
    for root in [root for root in (erasure.campus, erasure.run) if root.is_dir()]:
        for paths in survey.walk(root, foreign):
            erasure.leftovers += [path for path in paths if _DRAFT.fullmatch(path.name)]
            pages = {}
            # Beside the rooms' folders lie lists, not readings, and their dates are no age.
            for path in (path for path in paths if request.person or path.parent != root):
                try:
                    if path.resolve() not in seen:
                        pages[path] = survey.pages_of(path, root, settings, manifest.campus.tasks)
                    seen.add(path.resolve())
                except HomeroomError:
                    if path in read or root == erasure.run or (path.parent == root and path.suffix == ".csv"):
                        raise
                    erasure.notes += [f"{path} is no table that can be read"] * (path.suffix != ".txt")
            kin = Kin([date for own in pages.values() for page in own if request.before for date in page.when[:1]])
            for path, own in pages.items():
                cuts = [survey.cut(page, request, kin) for page in own]
                untimed += bool(request.before and SUFFIX.search(path.name) and not any(page.when for page in own))
                for page, cut in zip(own, cuts, strict=True) if request.person else ():
                    for column, theirs in ((column, theirs) for column in page.devices for theirs in (True, False)):
                        devices[theirs].update(
                            translate(column.filter(cut.rows == theirs), identifier).drop_nulls().unique()
                        )
                if cuts := [cut for cut in cuts if cut.rows.any() or cut.renames]:
                    yield path, cuts
    ours = {root.resolve() for root in (erasure.run, unfinished(erasure.run))}
    erasure.notes += [
        f"{path} is another run or campus: erase there too" for path in foreign if path.resolve() not in ours
    ]
    erasure.notes += [f"files without times, whose rows have no age and stay: {untimed:,}"] * bool(untimed)


def _change(path: Path, cuts: list[Cut], *, is_list: bool) -> Change:
    stamp, kept = _stamp(path), sum(int((~cut.rows).sum()) for cut in cuts)
    removed = {cut.page: cut.removed for cut in cuts if cut.rows.any()}
    # A file of readings without a row would stop training. A workbook may hold more than its tables.
    stays = kept or is_list or _has_other_pages(path, cuts)
    content = rewritten(path, cuts) if stays else None
    return Change(path, removed, kept, sum(len(cut.renames) for cut in cuts), content, stamp)


def _has_other_pages(path: Path, cuts: list[Cut]) -> bool:
    return bool(cuts[0].page) and len(fastexcel.read_excel(path).sheet_names) > len(cuts)


def _stamp(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_size, found.st_mtime_ns


def _apply(change: Change) -> None:
    if change.content is None:
        remove(change.path)
        return
    with writing(change.path):
        before = change.path.stat()
        write_file(change.path.resolve(), change.content)
        change.path.chmod(before.st_mode)
        if os.geteuid() == 0:  # or the recorder that owns the file could no longer add to it
            os.chown(change.path, before.st_uid, before.st_gid)
