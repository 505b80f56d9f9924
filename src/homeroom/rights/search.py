"""The changes that a request makes to the files of a campus and a run, found while readings may still arrive."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import batched
from pathlib import Path

import fastexcel
import polars as pl

from homeroom.campus.cells import distinct, identifier, person_id
from homeroom.campus.files import SUFFIX
from homeroom.campus.layout import LISTS, holds_episodes
from homeroom.campus.ownership import person_column
from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings
from homeroom.campus.times import Kin
from homeroom.cores import side_by_side
from homeroom.errors import HomeroomError
from homeroom.rights import survey
from homeroom.rights.episodes import Traces, recorded_on
from homeroom.rights.rewriting import Cut, rewritten
from homeroom.rights.survey import Page, Request
from homeroom.storage import stamp

_DRAFT = re.compile(r"\..+\.(csv|tsv|txt|gz|xlsx|parquet|safetensors|episode|rows|jsonl?)\.[a-z0-9_]{8}", re.IGNORECASE)
_AT_ONCE = 8  # folders in memory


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
class _File:
    path: Path
    stamp: object  # from before it was read
    pages: list[Page] | None = None  # None for a list, or if it cannot be read
    cuts: list[Cut] = field(default_factory=list)


@dataclass
class Search:
    request: Request
    campus: Path
    settings: Settings
    tasks: dict[str, Task]
    read: set[Path]  # the files that training reads, each of which must be a table
    changes: dict[Path, Change] = field(default_factory=dict)
    stamps: dict[Path, object] = field(default_factory=dict)  # of each file, before it was read
    leftovers: list[Path] = field(default_factory=list)  # files that go whole, since it is not known whose they are
    foreign: list[Path] = field(default_factory=list)  # other runs and campuses
    unreadable: list[Path] = field(default_factory=list)
    untimed: int = 0  # files
    found: set[str] = field(default_factory=set)  # the digests of the ids that have rows
    perhaps: dict[Path, frozenset[str]] = field(default_factory=dict)  # those that a file's other rows may be about
    _theirs: set[str] = field(default_factory=set)  # the ids of devices and people in the rows that go
    _others: set[str] = field(default_factory=set)  # and in those that stay

    @property
    def traces(self) -> Traces:
        return Traces.of({*self._theirs, *self.request.ids}, self._others, self.request.before)

    def look(self, root: Path) -> None:
        """Through the campus, or the run."""
        seen, folders = set[Path](), []
        for paths in survey.walk(root, self.foreign):
            self.leftovers += [path for path in paths if _DRAFT.fullmatch(path.name)]
            # A digest quotes readings, and does not say whose.
            digests = [path for path in paths if path.name == "digest.txt" and holds_episodes(path.parent)]
            self.leftovers += digests
            unseen = {
                path.resolve(): path for path in paths[::-1] if path not in digests and self._may_hold(path, root)
            }
            folders.append(sorted(path for real, path in unseen.items() if real not in seen))
            seen.update(unseen)
        for turn in batched(folders, _AT_ONCE, strict=False):
            for found in side_by_side(partial(self._cuts, root), turn):
                self._take(found)

    def catch_up(self, room: Path) -> None:
        """Look again at what has been recorded since. The caller keeps the recorder out."""
        recordings = (path for path in room.glob("*/*.csv") if recorded_on(path) and self._may_hold(path, self.campus))
        for path in [path for path in recordings if stamp(path) != self.stamps.get(path)]:
            self.changes.pop(path, None)
            self._take(self._cuts(self.campus, [path]))

    def _may_hold(self, path: Path, root: Path) -> bool:
        request = self.request
        if request.room and request.room not in path.relative_to(root).parts:
            return False
        if not request.before:
            return True
        # Beside the rooms' folders lie lists, not readings, and their dates are no age. No zone is two days from UTC.
        is_recent = (recorded_on(path) or "") > f"{request.before + timedelta(days=2):%Y-%m-%d}"
        return path.parent != root and path.name not in LISTS and not is_recent

    def _cuts(self, root: Path, paths: list[Path]) -> list[_File]:
        """Of files of one folder. This changes nothing, so folders are read side by side."""
        request, files = self.request, []
        for path in paths:
            files.append(file := _File(path, stamp(path)))
            if path.name in LISTS:
                file.cuts = [survey.list_cut(path, self.settings, request.people)]
                continue
            try:
                file.pages = survey.pages_of(path, root, self.settings, self.tasks)
            except HomeroomError:
                is_needed = path in self.read or recorded_on(path) or (path.parent == root and path.suffix == ".csv")
                if is_needed or root != self.campus:
                    raise
        dated = [page for file in files for page in file.pages or () if request.before]
        kin = Kin([(page.sheet, date) for page in dated for date in page.when[:1]])
        for file in files:
            file.cuts += [survey.cut(page, request, kin) for page in file.pages or ()]
        return files

    def _take(self, files: list[_File]) -> None:
        for file in files:
            path, pages = file.path, file.pages
            self.stamps[path] = file.stamp
            if pages is not None:
                self.untimed += bool(
                    self.request.before and SUFFIX.search(path.name) and not any(p.when for p in pages)
                )
                for page, cut in zip(pages, file.cuts, strict=True) if self.request.ids else ():
                    self._note_ids(page, cut)
            elif path.name not in LISTS and path.suffix != ".txt":
                self.unreadable.append(path)
            if cuts := [cut for cut in file.cuts if cut.rows.any() or cut.renames]:
                self.changes[path] = _change(path, cuts, is_list=path.parent == self.campus or path.name in LISTS)

    def _note_ids(self, page: Page, cut: Cut) -> None:
        self.found |= cut.found
        self.perhaps[page.path] = cut.perhaps | self.perhaps.get(page.path, frozenset())
        for column in page.devices:
            self._theirs.update(filter(None, map(identifier, distinct(column.filter(cut.rows)))))
            self._others.update(filter(None, map(identifier, distinct(column.filter(~cut.rows)))))
        # A request that a restore repeats has only digests.
        if (people := person_column(page.sheet, page.roles)) is not None:
            named = filter(None, map(person_id, distinct(people.filter(cut.rows))))
            self._theirs.update(filter(self.request.people.named, named))


def _change(path: Path, cuts: list[Cut], *, is_list: bool) -> Change:
    kept = sum(int((~cut.rows).sum()) for cut in cuts)
    removed = {cut.page: cut.removed for cut in cuts if cut.rows.any()}
    # A file of readings without a row would stop training. A workbook may hold more than its tables.
    stays = kept or is_list or _has_other_pages(path, cuts)
    return Change(path, removed, kept, sum(len(cut.renames) for cut in cuts), rewritten(path, cuts) if stays else None)


def _has_other_pages(path: Path, cuts: list[Cut]) -> bool:
    return bool(cuts[0].page) and len(fastexcel.read_excel(path).sheet_names) > len(cuts)
