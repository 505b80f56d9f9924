"""The changes that a request makes to the files of a campus and a run, found while readings may still arrive."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import fastexcel
import polars as pl

from homeroom.campus.cells import identifier, person_id, translate
from homeroom.campus.files import SUFFIX
from homeroom.campus.layout import LISTS, holds_episodes
from homeroom.campus.ownership import person_column
from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings
from homeroom.campus.times import Kin
from homeroom.errors import HomeroomError
from homeroom.rights import survey
from homeroom.rights.episodes import Traces, recorded_on
from homeroom.rights.rewriting import Cut, rewritten
from homeroom.rights.survey import Page, Request
from homeroom.storage import stamp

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
        seen = set[Path]()
        for paths in survey.walk(root, self.foreign):
            self.leftovers += [path for path in paths if _DRAFT.fullmatch(path.name)]
            # A digest quotes readings, and does not say whose.
            digests = [path for path in paths if path.name == "digest.txt" and holds_episodes(path.parent)]
            self.leftovers += digests
            unseen = {
                path.resolve(): path for path in paths[::-1] if path not in digests and self._may_hold(path, root)
            }
            self._read(root, sorted(path for real, path in unseen.items() if real not in seen))
            seen.update(unseen)

    def catch_up(self, room: Path) -> None:
        """Look again at what has been recorded since. The caller keeps the recorder out."""
        recordings = (path for path in room.glob("*/*.csv") if recorded_on(path) and self._may_hold(path, self.campus))
        for path in [path for path in recordings if stamp(path) != self.stamps.get(path)]:
            self.changes.pop(path, None)
            self._read(self.campus, [path])

    def _may_hold(self, path: Path, root: Path) -> bool:
        request = self.request
        if request.room and request.room not in path.relative_to(root).parts:
            return False
        if not request.before:
            return True
        # Beside the rooms' folders lie lists, not readings, and their dates are no age. No zone is two days from UTC.
        is_recent = (recorded_on(path) or "") > f"{request.before + timedelta(days=2):%Y-%m-%d}"
        return path.parent != root and path.name not in LISTS and not is_recent

    def _read(self, root: Path, paths: list[Path]) -> None:
        """Files of one folder."""
        self.stamps |= {path: stamp(path) for path in paths}
        for path, cuts in self._cuts(root, paths):
            if cuts := [cut for cut in cuts if cut.rows.any() or cut.renames]:
                self.changes[path] = _change(path, cuts, is_list=path.parent == self.campus or path.name in LISTS)

    def _cuts(self, root: Path, paths: list[Path]) -> Iterator[tuple[Path, list[Cut]]]:
        request, pages = self.request, dict[Path, list[Page]]()
        for path in paths:
            if path.name in LISTS:
                yield path, [survey.list_cut(path, self.settings, request.people)]
                continue
            try:
                pages[path] = survey.pages_of(path, root, self.settings, self.tasks)
            except HomeroomError:
                is_needed = path in self.read or recorded_on(path) or (path.parent == root and path.suffix == ".csv")
                if is_needed or root != self.campus:
                    raise
                self.unreadable += [path] * (path.suffix != ".txt")
        dated = [page for own in pages.values() for page in own if request.before]
        kin = Kin([(page.sheet, date) for page in dated for date in page.when[:1]])
        for path, own in pages.items():
            cuts = [survey.cut(page, request, kin) for page in own]
            self.untimed += bool(request.before and SUFFIX.search(path.name) and not any(page.when for page in own))
            for page, cut in zip(own, cuts, strict=True) if request.ids else ():
                self._note_ids(page, cut)
            yield path, cuts

    def _note_ids(self, page: Page, cut: Cut) -> None:
        self.found |= cut.found
        self.perhaps[page.path] = cut.perhaps | self.perhaps.get(page.path, frozenset())
        for column in page.devices:
            self._theirs.update(translate(column.filter(cut.rows), identifier).drop_nulls().unique())
            self._others.update(translate(column.filter(~cut.rows), identifier).drop_nulls().unique())
        # A request that a restore repeats has only digests.
        if (people := person_column(page.sheet, page.roles)) is not None:
            named = translate(people.filter(cut.rows), person_id).drop_nulls().unique()
            self._theirs.update(filter(self.request.people.named, named))


def _change(path: Path, cuts: list[Cut], *, is_list: bool) -> Change:
    kept = sum(int((~cut.rows).sum()) for cut in cuts)
    removed = {cut.page: cut.removed for cut in cuts if cut.rows.any()}
    # A file of readings without a row would stop training. A workbook may hold more than its tables.
    stays = kept or is_list or _has_other_pages(path, cuts)
    return Change(path, removed, kept, sum(len(cut.renames) for cut in cuts), rewritten(path, cuts) if stays else None)


def _has_other_pages(path: Path, cuts: list[Cut]) -> bool:
    return bool(cuts[0].page) and len(fastexcel.read_excel(path).sheet_names) > len(cuts)
