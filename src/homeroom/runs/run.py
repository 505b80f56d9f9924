"""A run folder, read as far as it is needed."""

import hashlib
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

from homeroom.campus.people import DIGEST, Consent, People
from homeroom.campus.table import Note, Table
from homeroom.errors import HomeroomError
from homeroom.federation.progress import Milestone
from homeroom.federation.public import SharedModel
from homeroom.runs import archive, histories, migrations
from homeroom.runs.manifest import Manifest, read_manifest
from homeroom.scoring.panel import Panel
from homeroom.scoring.room_model import RoomModel
from homeroom.scoring.trust import Gain
from homeroom.storage import stamp, write_file, writing

_RESTORE = "Restore the run from a backup, or train again."
_REFUSED, _AGREED = "without-consent.digests", "with-consent.digests"
_REFRESH = "Run `homeroom refresh` to fit this room again."


@dataclass(frozen=True)
class Shared:
    models: dict[str, SharedModel]
    history: tuple[Milestone, ...]


@dataclass(frozen=True)
class Basis:
    """By which `refresh` tells whether a model may stand."""

    rows: int  # that it was fitted on
    digest: str  # of the cell's rows, the settings and the shared models


@dataclass(frozen=True)
class Cell:
    """What a room keeps for one task."""

    model: RoomModel | None  # None where its rows allowed none
    rows: int
    notes: tuple[Note, ...]
    basis: Basis | None = None


def unfinished(folder: Path) -> Path:
    """Where a run is built. It takes its own name only when whole."""
    folder = folder.resolve()
    return folder.with_name(f"{folder.name}.unfinished")


class Run:
    def __init__(self, folder: str | Path, manifest: Manifest | None = None) -> None:
        self.folder = Path(folder)
        if manifest is None and not self.folder.exists() and unfinished(self.folder).exists():
            raise HomeroomError(f"{folder} has not finished training. Run `homeroom train` again with --resume.")
        self.manifest = manifest or read_manifest(self.folder)
        self._recall_consent()
        self._cells: dict[tuple[str, str], Cell] = {}
        self._outlines: dict[tuple[str, str], Cell] = {}
        self._histories: dict[tuple[str, str], tuple[object, Table]] = {}  # each with its file's stamp

    @property
    def places(self) -> list[tuple[str, str]]:
        """Every room and task."""
        return [(room, task) for room, tasks in self.manifest.campus.rooms.items() for task in tasks]

    @cached_property
    def shared(self) -> Shared:
        return (
            Shared({}, ())
            if self.manifest.protection == "alone"
            else archive.load(self._shared_path, Shared, _RESTORE, migrations.shared)
        )

    def shared_digest(self) -> bytes:
        return hashlib.sha256(self._shared_path.read_bytes() if self.shared.models else b"").digest()

    def save_shared(self, shared: Shared) -> None:
        self._make_folder(self._shared_path.parent)
        archive.save(self._shared_path, shared)
        self.shared = shared

    def cell(self, room: str, task: str) -> Cell:
        if (room, task) not in self._cells:
            self._cells[room, task] = self.read_cell(room, task)
        return self._cells[room, task]

    def read_cell(self, room: str, task: str, allowed: Container[str] | None = None) -> Cell:
        return archive.load(self._path(room, task, "safetensors"), Cell, _REFRESH, migrations.cell, allowed)

    def outline(self, room: str, task: str) -> Cell:
        """The cell without its judges and rows, which for all rooms at once would fill the memory."""
        if (room, task) not in self._outlines:
            cell = self._cells.get((room, task)) or self.read_cell(room, task, allowed=())
            model = cell.model and replace(cell.model, panel=Panel({}, {}), usual=None, memories={})
            self._outlines[room, task] = replace(cell, model=model)
        return self._outlines[room, task]

    def gains(self) -> dict[str, float | None]:
        """For each task, the rooms' mean gain from sharing on their own held-out rows. None where it is unknown."""
        found = {task: self.comparisons(task) for task in self.manifest.campus.tasks}
        return {task: fmean(one.together - one.alone for one in own) if own else None for task, own in found.items()}

    def comparisons(self, task: str) -> list[Gain]:
        models = (self.outline(room, task).model for room, other in self.places if other == task)
        return [model.gain for model in models if model and model.gain]

    def save_cell(self, room: str, task: str, archived: bytes) -> None:
        self._write(self._path(room, task, "safetensors"), archived)
        self._cells.pop((room, task), None)
        self._outlines.pop((room, task), None)

    def history(self, room: str, like: Table, *, cached: bool = True) -> Table | None:
        """The last rows of each device that the room has seen, in the time zone of the table given."""
        place = room, like.task.name
        path = self.history_path(*place)
        version, (known, found) = stamp(path), self._histories.get(place, (None, None))
        if found is not None and known == version:  # `forget` may have changed it
            return histories.in_terms_of(like, found)
        if (packed := histories.Packed.at(path)) is None:
            return None
        found = packed.opened(like)
        if cached:
            self._histories[place] = version, found
        return found

    def save_history(self, room: str, history: Table) -> None:
        self.save_packed_history(room, history.task.name, histories.to_bytes(history))
        self._histories[room, history.task.name] = stamp(self.history_path(room, history.task.name)), history

    def save_packed_history(self, room: str, task: str, content: bytes) -> None:
        self._write(self.history_path(room, task), content)

    def history_path(self, room: str, task: str) -> Path:
        return self._path(room, task, "history.parquet")

    def memories(self, room: str, task: str) -> bytes | None:
        """What the room knows of its devices' rhythm and health, as JSON."""
        path = self.memories_path(room, task)
        return path.read_bytes() if path.exists() else None

    def save_memories(self, room: str, task: str, content: bytes | None) -> None:
        if content is None:
            self.memories_path(room, task).unlink(missing_ok=True)
        else:
            self._write(self.memories_path(room, task), content)

    def memories_path(self, room: str, task: str) -> Path:
        return self._path(room, task, "devices.json")

    def drop(self, room: str, task: str, why: str) -> None:
        """Leave a room without its model and history for a task."""
        self.save_cell(room, task, archive.to_bytes(Cell(None, 0, (Note(room, task, why),))))
        self.history_path(room, task).unlink(missing_ok=True)
        self.memories_path(room, task).unlink(missing_ok=True)

    def remove(self, room: str, task: str) -> None:
        """Delete all that a room keeps for a task, which the manifest must no longer list."""
        for suffix in ("safetensors", "history.parquet", "devices.json"):
            self._path(room, task, suffix).unlink(missing_ok=True)

    def reopen(self) -> None:
        """Take in whatever other commands have written since the run was opened."""
        self.manifest, self._cells, self._outlines = read_manifest(self.folder), {}, {}
        vars(self).pop("shared", None)
        self._recall_consent()

    def save_consent(self, rooms: Iterable[str], consent: Consent) -> None:
        """Keep in each room whose rows it may use, for campuses that come without the lists."""
        for room in rooms:
            for name, people in ((_REFUSED, consent.refused), (_AGREED, consent.agreed)):
                path = self.folder / "rooms" / room / name
                if people is not None and (people or name == _AGREED or path.exists()):
                    self._write(path, "".join(f"{digest}\n" for digest in sorted(people.digests)).encode())
        self._recall_consent()

    def _recall_consent(self) -> None:
        consent = Consent(self._listed(_REFUSED) or People(), self._listed(_AGREED))
        self.manifest = self.manifest.model_copy(update={"campus": self.manifest.campus.with_consent(consent)})

    def _listed(self, name: str) -> People | None:
        people = None
        for path in self.folder.glob(f"rooms/*/{name}"):
            lines = path.read_text(encoding="ascii", errors="replace").split()
            if not all(map(DIGEST.fullmatch, lines)):
                raise HomeroomError(f"{path} is damaged. Remove it, then run `homeroom refresh` with the consent list.")
            people = People(frozenset(lines)) | (people or People())
        return people

    @property
    def _shared_path(self) -> Path:
        return (
            self.folder / ("shared" if self.manifest.protection == "private" else "unprotected") / "model.safetensors"
        )

    def _path(self, room: str, task: str, suffix: str) -> Path:
        return self.folder / "rooms" / room / f"{task}.{suffix}"

    def _write(self, path: Path, content: bytes) -> None:
        """A room's file."""
        self._make_folder(path.parent.parent)
        self._make_folder(path.parent)
        write_file(path, content)

    @staticmethod
    def _make_folder(folder: Path) -> None:
        with writing(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
