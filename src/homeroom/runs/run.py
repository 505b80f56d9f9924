"""A run folder, read as far as it is needed."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from homeroom.campus.people import DIGEST, People
from homeroom.campus.table import TIME, Note, Table
from homeroom.errors import HomeroomError
from homeroom.federation.progress import Milestone
from homeroom.models.task_model import TaskModel
from homeroom.runs import archive
from homeroom.runs.manifest import Manifest, read_manifest
from homeroom.scoring.room_model import RoomModel
from homeroom.storage import write_file, writing

_RESTORE = "Restore the run from a backup, or train again."
_CONSENT = "without-consent.digests"
_REFRESH = "Run `homeroom refresh` to fit this room again."


@dataclass(frozen=True)
class Shared:
    models: dict[str, TaskModel]
    history: tuple[Milestone, ...]


@dataclass(frozen=True)
class Cell:
    """What a room keeps for one task."""

    model: RoomModel | None  # None where its rows allowed none
    rows: int
    notes: tuple[Note, ...]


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
        self._histories: dict[tuple[str, str], pl.DataFrame] = {}

    @property
    def places(self) -> list[tuple[str, str]]:
        """Every room and task."""
        return [(room, task) for room, tasks in self.manifest.campus.rooms.items() for task in tasks]

    @cached_property
    def shared(self) -> Shared:
        return (
            Shared({}, ()) if self.manifest.protection == "alone" else archive.load(self._shared_path, Shared, _RESTORE)
        )

    def save_shared(self, shared: Shared) -> None:
        self._make_folder(self._shared_path.parent)
        archive.save(self._shared_path, shared)
        self.shared = shared

    def cell(self, room: str, task: str) -> Cell:
        if (room, task) not in self._cells:
            self._cells[room, task] = archive.load(self._path(room, task, "safetensors"), Cell, _REFRESH)
        return self._cells[room, task]

    def save_cell(self, room: str, task: str, cell: Cell) -> None:
        path = self._path(room, task, "safetensors")
        self._make_folder(path.parent.parent)
        self._make_folder(path.parent)
        archive.save(path, cell)
        self._cells.pop((room, task), None)

    def history(self, room: str, like: Table) -> Table | None:
        """The last rows of each device that the room has seen, in the time zone of the table given."""
        place = room, like.task.name
        path = self.history_path(*place)
        if place not in self._histories:
            if not path.exists():
                return None
            try:
                self._histories[place] = pl.read_parquet(io.BytesIO(path.read_bytes()))
            except (OSError, pl.exceptions.PolarsError) as error:
                raise HomeroomError(f"{path} is damaged. Remove it, then run `homeroom refresh`.") from error
        frame = self._histories[place].cast({TIME: like.frame[TIME].dtype})
        return Table(like.task, str(path), frame, pl.DataFrame())

    def save_history(self, room: str, history: Table) -> None:
        history.frame.write_parquet(content := io.BytesIO())
        write_file(self.history_path(room, history.task.name), content.getvalue())
        self._histories[room, history.task.name] = history.frame

    def history_path(self, room: str, task: str) -> Path:
        return self._path(room, task, "history.parquet")

    def drop(self, room: str, task: str, why: str) -> None:
        """Leave a room without its model and history for a task."""
        self.save_cell(room, task, Cell(None, 0, (Note(room, task, why),)))
        self.history_path(room, task).unlink(missing_ok=True)
        self._histories.pop((room, task), None)

    def save_consent(self, rooms: Iterable[str], without: People) -> None:
        """Keep in each room whom it leaves out, for campuses that come without the list."""
        for room in rooms:
            path = self.folder / "rooms" / room / _CONSENT
            if without or path.exists():
                self._make_folder(path.parent.parent)
                self._make_folder(path.parent)
                write_file(path, "".join(f"{digest}\n" for digest in sorted(without.digests)).encode())
        self._recall_consent()

    def _recall_consent(self) -> None:
        digests = set[str]()
        for path in self.folder.glob(f"rooms/*/{_CONSENT}"):
            lines = path.read_text(encoding="ascii", errors="replace").split()
            if not all(map(DIGEST.fullmatch, lines)):
                raise HomeroomError(f"{path} is damaged. Remove it, then run `homeroom refresh` with the consent list.")
            digests.update(lines)
        campus, update = self.manifest.campus, {"without_consent": frozenset(digests)}
        tasks = {name: task.model_copy(update=update) for name, task in campus.tasks.items()}
        self.manifest = self.manifest.model_copy(update={"campus": campus.model_copy(update={"tasks": tasks})})

    @property
    def _shared_path(self) -> Path:
        return (
            self.folder / ("shared" if self.manifest.protection == "private" else "unprotected") / "model.safetensors"
        )

    def _path(self, room: str, task: str, suffix: str) -> Path:
        return self.folder / "rooms" / room / f"{task}.{suffix}"

    @staticmethod
    def _make_folder(folder: Path) -> None:
        with writing(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
