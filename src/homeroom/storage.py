"""Writing files and folders so that a crash or a full disk leaves the earlier ones whole."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import BaseFileLock, FileLock, Timeout

from homeroom.errors import HomeroomError

LOCK = ".homeroom.lock"
_WANTED = "wanted.lock"
_PATIENCE = 2.0  # seconds
_READER = 5.0  # seconds for which one may hold a file
_LENDING = 60.0  # seconds that a recorder may take to finish a batch, or to give up on its broker


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write under `path` into a message."""
    try:
        yield
    except OSError as error:
        raise HomeroomError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or check the folder, then try again."
        ) from error


@contextmanager
def locked(path: Path, busy: str, patience: float = 0) -> Iterator[None]:
    """Hold the lock file `path`, or stop with the message `busy` after so many seconds."""
    lock, deadline = FileLock(path, blocking=False), time.monotonic() + patience
    with writing(path):
        while not _acquired(lock, path):
            if time.monotonic() > deadline:
                raise HomeroomError(busy)
            time.sleep(0.005)
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


def _acquired(lock: BaseFileLock, path: Path) -> bool:
    """A holder deletes the file as it lets go, so a lock counts only if its file is still the one under that name."""
    with suppress(Timeout, FileNotFoundError):
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
        before = path.stat().st_ino
        lock.acquire()
        if (stamp(path) or [None])[0] == before:
            return True
        lock.release()
    return False


@contextmanager
def changing(*, run: Path | None = None, campus: object = None, patience: float | None = None) -> Iterator[None]:
    """Keep out every other command that writes this run, or this campus if it is a folder.

    Each takes the lock before it reads, or it could write back rows that were erased meanwhile.
    """
    locks = {}
    if run is not None and run.resolve().parent.is_dir():  # beside it, since `train` replaces the folder
        locks[run] = run.resolve().with_name(f".{run.resolve().name}{LOCK}")
    if isinstance(campus, str | Path) and Path(campus).is_dir() and os.access(campus, os.W_OK):
        locks[Path(campus)] = Path(campus, LOCK)
    with ExitStack() as held:
        for folder, path in locks.items():
            busy = f"Another homeroom command is working on {folder}. Try again when it has finished."
            held.enter_context(locked(path, busy, _PATIENCE if patience is None else patience))
        yield


class Lease:
    """A recorder's hold on a room's live folder, which it lends to any command that has to rewrite the room's files."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, FileLock(folder / "lock", thread_local=False)

    def __enter__(self) -> Lease:
        """As soon as no command has borrowed the folder."""
        room = self.folder.parent
        with writing(self.folder):
            for one in (room, self.folder):
                one.mkdir(mode=0o700, exist_ok=True)
        with locked(self.folder / _WANTED, f"A command has been rewriting {room} for an hour. Stop it.", 3600):
            self._acquire(0, f"Another `homeroom watch` or `serve` is recording into {room}. Stop it first.")
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @property
    def is_wanted(self) -> bool:
        return (self.folder / _WANTED).exists()

    def lend(self) -> None:
        """Returns when the borrower is done."""
        self.__exit__()
        self.__enter__()

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Keep the recorder out, since a reading that it appended to a file that is being rewritten would be lost."""
        busy = f"The recorder of {self.folder.parent} does not make way. Stop it, then try again."
        with locked(self.folder / _WANTED, busy, _LENDING):
            self._acquire(_LENDING, busy)
            try:
                yield
            finally:
                self._lock.release()

    def _acquire(self, patience: float, busy: str) -> None:
        with writing(self.folder):
            try:
                self._lock.acquire(timeout=patience, poll_interval=0.005)
            except Timeout:
                raise HomeroomError(busy) from None


def stamp(path: Path) -> tuple[int, int, int] | None:
    """What changes whenever a file is written or replaced. None if there is none."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size


def write_file(path: Path, content: bytes) -> None:
    with new_file(path) as file:
        file.write(content)


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a draft file, readable by its owner alone, that replaces `path` in one step if the block succeeds."""
    with writing(path):
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(handle, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _rename(Path(draft), path)
        finally:
            Path(draft).unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Put the names of a folder's files on disk. Windows cannot open a folder, and journals its names anyway."""
    if os.name == "posix":
        with writing(folder):
            handle = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(handle)
            finally:
                os.close(handle)


def is_taken(path: Path) -> bool:
    return path.exists() and (not path.is_dir() or any(path.iterdir()))


@contextmanager
def new_folder(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yield a draft folder, readable by its owner alone, that becomes `path` if the block succeeds."""
    if not replace and is_taken(path):
        raise HomeroomError(f"{path} already exists. Choose another folder, or remove it first.")
    with writing(path):
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=path.parent, prefix=f".{path.name}."))
        try:
            yield draft
            move_folder(draft, path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def move_folder(draft: Path, path: Path) -> None:
    """Put `draft` in the place of `path`. What was there is deleted only once the draft stands."""
    if not path.exists():
        _rename(draft, path)
        return
    earlier = _rename(path, draft.with_name(f"{draft.name}.earlier"))
    try:
        _rename(draft, path)
    except OSError:
        earlier.replace(path)
        raise
    shutil.rmtree(earlier)


def _rename(source: Path, path: Path) -> Path:
    """Windows refuses while anyone has either open, as the console or a virus scanner may for a moment."""
    end = time.monotonic() + _READER * (os.name == "nt")
    while time.monotonic() < end:
        with suppress(PermissionError):
            return source.replace(path)
        time.sleep(0.02)
    return source.replace(path)
