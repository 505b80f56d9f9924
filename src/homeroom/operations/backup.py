"""`backup`: a run, its campus and its kit in one zip file, taken while the service goes on."""

import os
import re
import secrets
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import IO

from pydantic import AwareDatetime, BaseModel

from homeroom.deploy.kit import FLARE, open_kit
from homeroom.deploy.status import ORDER
from homeroom.episodes.store import FOLDER, JOURNAL
from homeroom.errors import HomeroomError
from homeroom.operations.records import Records, as_lines, ledgers, whole_ledger
from homeroom.operations.served import kit_around
from homeroom.privacy.ledger import parse_ledger
from homeroom.rights import register
from homeroom.rights.episodes import recorded_on
from homeroom.runs import manifest
from homeroom.runs.run import unfinished
from homeroom.storage import changing, new_file, stamp, sync_folder, write_file

FORMAT = 1
INDEX, LEDGER, ERASURES = "backup.json", "ledger.jsonl", "erasures.jsonl"
ORIGIN, STAGING = ".origin", ".restoring"  # in the campus
# Locks, SQLite's own journals, half-written files, and what `serve` makes anew.
_PASSING = re.compile(r"(.*\.)?lock|.*-(journal|wal|shm)|\..+\.[a-z0-9_]{8}|readings\.index|served\.json")
_KIT = re.compile(rf"[^/]+|software/.+|{FLARE}/((startup|local)/[^/]+|disabled_clients\.json)")
_SQLITE = b"SQLite format 3\0"
_PATIENCE = 600.0  # seconds, for the nightly work


class Index(BaseModel):
    format: int = FORMAT
    version: str
    time: AwareDatetime
    origin: str  # the same in all backups of one campus
    kit: str | None  # whose it is
    is_run_in_kit: bool
    files: dict[str, float]  # under run/, campus/ and kit/, each with the time at which it was last written


def backup(run: Path, campus: Path, out: Path, *, kit: Path | None = None, overwrite: bool = False) -> Index:
    """`run` need not exist, in a kit that has not trained yet or beside rooms that are being watched."""
    kit = kit or kit_around(run)
    if not campus.is_dir():
        raise HomeroomError(f"{campus} is not a folder. Name the campus with --campus.")
    if run.exists() or not (kit or any(campus.glob(f"*/{FOLDER}"))):
        manifest.read_manifest(run)
    roots = {"kit": kit, "run": run if run.exists() else None, "campus": campus}
    if any(out.resolve().is_relative_to(root.resolve()) for root in roots.values() if root):
        raise HomeroomError(f"{out} lies in what is to be backed up. Choose a file outside, best on another disk.")
    if out.exists() and not overwrite:
        raise HomeroomError(f"{out} already exists. Choose another --out, or add --overwrite.")
    name = open_kit(kit).card.name if kit else None
    with changing(run=run, campus=campus, patience=_PATIENCE), new_file(out) as file:
        began, trained, files = datetime.now(UTC), stamp(run / manifest.FILE_NAME), dict[str, float]()
        origin, apart = _origin(campus), [run, unfinished(run), campus / STAGING, campus / register.FILE_NAME]
        apart += [campus, *ledgers(run, campus), *filter(None, [kit])]
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for part, root in roots.items():
                for path in sorted(_files(root, apart, is_kit=part == "kit"), key=_turn) if root else ():
                    inside = f"{part}/{path.relative_to(root or path).as_posix()}"
                    with suppress(FileNotFoundError), path.open("rb") as source:
                        files[inside] = os.fstat(source.fileno()).st_mtime
                        with archive.open(inside, "w", force_zip64=True) as target:
                            _copy(path, source, target)
            # These go last, so that they are no older than anything else.
            entries, erasures = whole_ledger(run, campus).entries, register.read_register(campus)
            for inside, lines in ((LEDGER, entries), (ERASURES, erasures)):
                archive.writestr(inside, as_lines(lines))
            if stamp(run / manifest.FILE_NAME) != trained:  # a coordinator takes no lock on its run
                raise HomeroomError(f"{run} was replaced during the backup. Try again.")
            in_kit = bool(kit and kit.resolve() == run.resolve().parent)
            index = Index(
                version=version("homeroom"), time=began, origin=origin, kit=name, is_run_in_kit=in_kit, files=files
            )
            archive.writestr(INDEX, index.model_dump_json(indent=1))
    sync_folder(out.absolute().parent)
    return index


@contextmanager
def opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, Index]]:
    """Damage that the block meets in reading it becomes a message too."""
    try:
        with zipfile.ZipFile(path) as archive:
            index = Index.model_validate_json(archive.read(INDEX))
            if index.format > FORMAT:
                raise HomeroomError(f"{path} was written by Homeroom {index.version}. Upgrade this one.")
            yield archive, index
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError) as error:
        raise HomeroomError(f"{path} is damaged, or is no backup. Name a file that `homeroom backup` wrote.") from error


def records_in(archive: zipfile.ZipFile) -> Records:
    entries = parse_ledger(archive.read(LEDGER), archive.filename)[0]
    return Records(entries, register.parse_register(archive.read(ERASURES), archive.filename))


def _origin(campus: Path) -> str:
    if not (path := campus / ORIGIN).exists():
        if not os.access(campus, os.W_OK):
            return secrets.token_hex(16)
        write_file(path, secrets.token_hex(16).encode())
    return path.read_text(encoding="ascii", errors="replace")


def _files(root: Path, apart: list[Path], *, is_kit: bool) -> Iterator[Path]:
    """Through links, as training goes, and without what is backed up `apart`."""
    seen = {path.resolve() for path in apart} - {root.resolve()}

    def refuse(error: OSError) -> None:
        raise HomeroomError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")

    for name, folders, files in os.walk(root, onerror=refuse, followlinks=not is_kit):
        if (real := Path(name).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        for path in (Path(name, file) for file in files if not _PASSING.fullmatch(file)):
            is_wanted = not is_kit or (path.name != ORDER and _KIT.fullmatch(path.relative_to(root).as_posix()))
            if is_wanted and path.is_file() and path.resolve() not in seen:
                yield path


def _turn(path: Path) -> tuple[int, Path]:
    """The reverse of the order in which `watch` writes, so that the copy is a state that a crash could have left:
    every reading has its episode, and every episode and every destination's place is in the journal."""
    return (0 if path.parent.name != FOLDER else 2 if path.name == JOURNAL else 1), path


def _copy(path: Path, source: IO[bytes], target: IO[bytes]) -> None:
    if recorded_on(path) or path.name == JOURNAL:  # a line may be half written
        content = source.read()
        target.write(content[: content.rfind(b"\n") + 1])
    elif source.read(len(_SQLITE)) == _SQLITE:
        try:
            with closing(sqlite3.connect(path, timeout=60)) as live, closing(sqlite3.connect(":memory:")) as copy:
                live.backup(copy)
                target.write(copy.serialize())
        except sqlite3.Error as error:
            raise HomeroomError(f"Cannot back up {path}: {error}. Restore it from an earlier backup.") from None
    else:
        source.seek(0)
        shutil.copyfileobj(source, target)
