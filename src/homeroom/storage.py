"""Writing files and folders so that a crash or a full disk leaves the earlier ones whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from homeroom.errors import HomeroomError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write under `path` into a message."""
    try:
        yield
    except OSError as error:
        raise HomeroomError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or check the folder, then try again."
        ) from error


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
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)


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
    if not is_taken(path):
        draft.replace(path)
        return
    earlier = path.replace(draft.with_name(f"{draft.name}.earlier"))
    try:
        draft.replace(path)
    except OSError:
        earlier.replace(path)
        raise
    shutil.rmtree(earlier)
