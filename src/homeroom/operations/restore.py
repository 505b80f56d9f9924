"""`restore`: a backup put back, without undoing any later spending or erasure that can be found."""

import filecmp
import os
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath

from homeroom.campus.layout import LISTS
from homeroom.deploy.kit import CARD, FLARE, read_card
from homeroom.deploy.software import SOFTWARE
from homeroom.episodes.store import FOLDER
from homeroom.errors import HomeroomError
from homeroom.live.links import CONSOLE
from homeroom.operations.backup import STAGING, Index, opened, records_in
from homeroom.operations.records import Records, as_lines, ledgers, whole_ledger
from homeroom.privacy.ledger import Entry, Ledger, lacking, salvaged
from homeroom.rights import register
from homeroom.rights.episodes import recorded_on
from homeroom.rights.erasure import plan_for
from homeroom.rights.register import Erased
from homeroom.rights.survey import Request
from homeroom.runs.staging import Staging
from homeroom.storage import Lease, changing, is_taken, locked, new_file, new_folder, write_file, writing

_PARTS = ("run", "campus", "kit")


@dataclass
class Restored:
    index: Index
    later_entries: int  # of the ledger, that the backup lacked
    later_erasures: int  # likewise, and so were repeated
    damaged: list[Path]  # ledgers that were in place, of which the readable lines were kept
    written: int = 0  # files
    kept: list[Path] = field(default_factory=list)  # in place of the backup's, since they are newer


def restore(
    file: Path, run: Path, campus: Path, *, kit: Path | None = None, newer: Sequence[Path] = (), overwrite: bool = False
) -> Restored:
    """Files that the backup lacks stay. Later records are looked for in the campus, in later backups beside `file`,
    and in `newer`: backups, campus folders, ledgers or records of erasures."""
    with opened(file) as (archive, index):
        own, kit = records_in(archive), _kit_folder(index, run, kit)
        _check_names(file, index)
    Staging(run).check(resume=False, overwrite=True)
    with writing(campus):
        for folder in (campus, run.absolute().parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    staging = campus / STAGING
    with changing(run=run, campus=campus), _stopped(campus, kit):
        present = {path: salvaged(path) for path in ledgers(run, campus)}
        found = [*(Records(own) for own, _ in present.values()), Records(erasures=register.read_register(campus))]
        found += [*_later_backups(file, index), *map(_records_at, newer)]
        entries = lacking((entry for records in found for entry in records.entries), own.entries)
        erasures = sorted(
            {one for records in found for one in records.erasures} - {*own.erasures}, key=lambda one: one.time
        )
        restored = Restored(
            index, len(entries), len(erasures), [path for path, (_, whole) in present.items() if not whole]
        )
        try:
            # Erasures are repeated on the copy, so that an erased pupil is at no moment back in the campus.
            _unpack(file, staging)
            for request in _requests(erasures, staging / "campus"):
                plan_for(staging / "run", staging / "campus", request, untrained=True).carry_out()
            (staging / "campus" / register.FILE_NAME).unlink(missing_ok=True)
            moves = list(_moves(staging, campus, kit, restored))
            is_run_new = (staging / "run").is_dir() and not _is_same(staging / "run", run)
            replaced = [*[run] * (is_run_new and is_taken(run)), *(path for _, path in moves if path.exists())]
            if (replaced := restored.damaged + replaced) and not overwrite:
                others = f" and {len(replaced) - 1:,} more" * (len(replaced) > 1)
                raise HomeroomError(
                    f"{replaced[0]}{others} would be replaced by the backup's. Nothing was changed. Add --overwrite, "
                    "or restore to new folders and name the old campus with --newer."
                )
            # The records go first, since an edge could train on whatever else is there.
            for path in restored.damaged:
                write_file(path.with_name(f"{path.name}.damaged"), path.read_bytes())
                write_file(path, as_lines(present[path][0]).encode())
            _charge(run, campus, [*own.entries, *entries])
            if own.erasures or erasures:
                register.register(campus, [*own.erasures, *erasures])
            for source, path in moves:
                _put(source, path)
            if is_run_new:
                with new_folder(run, replace=True) as draft:
                    shutil.copytree(staging / "run", draft, dirs_exist_ok=True)
            _charge(run, campus, [*own.entries, *entries])  # the settings may name a ledger that others share
            restored.written = len(moves) + is_run_new * sum(name.startswith("run/") for name in index.files)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return restored


def _kit_folder(index: Index, run: Path, kit: Path | None) -> Path | None:
    if index.kit is None:
        return None
    if kit is None and not index.is_run_in_kit:
        raise HomeroomError(f"The backup holds the kit of {index.kit}. Say with --kit where it goes.")
    kit = kit or run.absolute().parent
    if (kit / CARD).exists() and (name := read_card(kit).name) != index.kit:
        raise HomeroomError(f"{kit} is the kit of {name}, and the backup is of {index.kit}. Check the backup's name.")
    return kit


def _check_names(file: Path, index: Index) -> None:
    for name in index.files:
        parts = (PureWindowsPath if os.name == "nt" else PurePosixPath)(name).parts
        if len(parts) < 2 or parts[0] not in _PARTS or ".." in parts or (os.name == "nt" and ":" in name):
            raise HomeroomError(f"{file} names a file outside its folders, so `homeroom backup` did not write it.")


def _stopped(campus: Path, kit: Path | None) -> ExitStack:
    """Nothing may hold the files that are about to be replaced."""
    busy = "Homeroom is running here. Stop it first, as with: sudo systemctl stop homeroom"
    with ExitStack() as held:
        for path in (campus / CONSOLE / "lock", *([kit / "kit.lock"] if kit else [])):
            if path.parent.is_dir():
                held.enter_context(locked(path, busy))
        for folder in campus.glob(f"*/{FOLDER}"):
            held.enter_context(Lease(folder))
        return held.pop_all()


def _later_backups(file: Path, index: Index) -> Iterator[Records]:
    for path in sorted(file.absolute().parent.iterdir()):
        with suppress(HomeroomError, OSError):  # it is something else
            if path.is_file() and path.suffix == file.suffix:
                with opened(path) as (archive, other):
                    records = records_in(archive) if other.origin == index.origin and other.time > index.time else None
                yield from filter(None, [records])


def _records_at(path: Path) -> Records:
    if path.is_dir():
        records = Records(whole_ledger(path / "run", path).entries, register.read_register(path))
        if not (records.entries or records.erasures):
            raise HomeroomError(f"{path} has no ledger and no record of erasures. Give --newer the campus's folder.")
        return records
    if not path.is_file():
        raise HomeroomError(f"{path} does not exist. Give --newer a later backup, a campus's folder or a ledger.")
    if zipfile.is_zipfile(path):
        with opened(path) as (archive, _):
            return records_in(archive)
    if path.name == register.FILE_NAME:
        return Records(erasures=register.read_register(path.parent))
    return Records(entries=Ledger(path).entries)


def _unpack(file: Path, staging: Path) -> None:
    shutil.rmtree(staging, ignore_errors=True)
    with opened(file) as (archive, index), writing(staging):
        size, free = (
            sum(archive.getinfo(name).file_size for name in index.files),
            shutil.disk_usage(staging.parent).free,
        )
        if size > free:
            raise HomeroomError(
                f"The backup unpacks to {size / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free. Free some."
            )
        _make_folders(staging / "campus")
        for name, written in index.files.items():
            _make_folders((path := staging / name).parent)
            with archive.open(name) as source, new_file(path) as target:
                shutil.copyfileobj(source, target)
            os.utime(path, (written, written))


def _requests(erasures: list[Erased], campus: Path) -> Iterator[Request]:
    """As few as cover these erasures, since each fits the rooms again."""
    people = defaultdict[tuple[str | None, str | None], set[str]](set)
    for one in (one for one in erasures if one.room is None or (campus / one.room).is_dir()):
        people[one.room, one.column].update(one.people)
        if one.before:
            yield Request((), one.before, one.room)
    yield from (Request(tuple(sorted(ids)), None, room, column) for (room, column), ids in people.items() if ids)


def _moves(staging: Path, campus: Path, kit: Path | None, restored: Restored) -> Iterator[tuple[Path, Path]]:
    """Each file to put back, and where."""
    for source in _files(staging / "campus"):
        path = campus / source.relative_to(staging / "campus")
        if not path.exists():
            yield source, path
        elif not filecmp.cmp(source, path, shallow=False):
            # A later refusal must stand, and so must the readings that a day's file has gained since.
            if path.name in LISTS or (recorded_on(source) and path.read_bytes().startswith(source.read_bytes())):
                restored.kept.append(path)
            else:
                yield source, path
    is_provisioned = kit is not None and (kit / CARD).exists()  # perhaps with a later certificate and release
    for source in _files(staging / "kit") if kit else ():
        inside = source.relative_to(staging / "kit")
        if kit and not (kit / inside).exists() and not (is_provisioned and inside.parts[0] in (FLARE, SOFTWARE)):
            yield source, kit / inside


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _is_same(first: Path, second: Path) -> bool:
    names = [path.relative_to(first) for path in _files(first)]
    is_alike = names == [path.relative_to(second) for path in _files(second)]
    return is_alike and all(filecmp.cmp(first / name, second / name, shallow=False) for name in names)


def _charge(run: Path, campus: Path, entries: list[Entry]) -> None:
    with (ledger := whole_ledger(run, campus)).held(60):
        if entries and not ledger.path.exists():
            write_file(ledger.path, b"")  # for its owner alone, like all that is restored
        ledger.absorb(entries)


def _put(source: Path, path: Path) -> None:
    with writing(path):
        _make_folders(path.parent)
        for ending in ("-journal", "-wal", "-shm"):  # SQLite would play these into the restored database
            path.with_name(path.name + ending).unlink(missing_ok=True)
        shutil.move(source, path.resolve())


def _make_folders(folder: Path) -> None:
    """Each for its owner alone."""
    for one in (*reversed(folder.parents), folder):
        if not one.is_dir():
            one.mkdir(mode=0o700)
