"""`schema` and `provision`: from room names and the public schema to a kit for each party."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from homeroom.campus.loading import find_settings, load_campus
from homeroom.campus.names import USUAL_TASKS, is_entity, key, listing
from homeroom.campus.quantities import is_of_a_body
from homeroom.campus.schema import Task
from homeroom.campus.settings import FILE_NAME, Section, Settings
from homeroom.deploy.certificates import Root, expiry, flare_files
from homeroom.deploy.flare import require_flare
from homeroom.deploy.kit import (
    CARD,
    COORDINATOR,
    FLARE,
    KEY,
    Card,
    Charter,
    PublicSchema,
    Reporting,
    read_json,
    site,
    write_json,
)
from homeroom.deploy.messages import deployable
from homeroom.deploy.software import SOFTWARE, installer_files
from homeroom.errors import HomeroomError
from homeroom.privacy.masks import Keyring, require_no_overflow
from homeroom.storage import is_taken, write_file, writing

AUTHORITY = "authority.json"
PORT = 8002
MOST_ROOMS = 1000
_HOST = re.compile(r"(?=.{1,63}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*", re.IGNORECASE)
_ROOM = re.compile(r"\w([\w .-]{0,58}\w)?")


class Authority(Section):
    """What later calls need. It can issue certificates, but holds no key for masks."""

    root: Root
    charter: Charter


def public_schema(campus: Path) -> PublicSchema:
    """The public tasks of `campus`, with their public columns, and the settings without their aliases."""
    loaded = load_campus(campus, find_settings(campus), public=USUAL_TASKS)
    tasks = {name: task for name, task in loaded.schema.tasks.items() if name in loaded.public and task.feature_names}
    if not tasks:
        raise HomeroomError(
            f"No task of {campus} is public, since a name that only one room has may be a pupil's. Declare those to "
            f"share in {FILE_NAME}, each with a line such as [tasks.{next(iter(loaded.schema.tasks))}]."
        )
    return PublicSchema(settings=_without_aliases(loaded.settings), tasks=tasks)


def _without_aliases(settings: Settings) -> Settings:
    """An alias or an ignored entity may hide a pupil's name. Each edge takes its own from the settings beside it."""
    tasks = {
        name: task.model_copy(
            update={
                "columns": {column: one.model_copy(update={"aliases": ()}) for column, one in task.columns.items()},
                "ignore": tuple(column for column in task.ignore if not is_entity(column)),
            }
        )
        for name, task in settings.tasks.items()
    }
    return settings.model_copy(update={"tasks": tasks})


def export_schema(campus: Path, out: Path) -> PublicSchema:
    if out.exists():
        read_json(out, PublicSchema, "It was left as it is: choose another --out.")
    write_json(out, schema := public_schema(campus))
    return schema


def read_schemas(paths: Sequence[Path]) -> PublicSchema | None:
    """The tasks of all files, under the first one's settings."""
    schemas = [read_json(path, PublicSchema, "Write it with `homeroom schema`.") for path in paths]
    if not schemas:
        return None
    tasks, declared = dict(schemas[0].tasks), dict(schemas[0].settings.tasks)
    for path, schema in zip(paths, schemas, strict=True):
        if differing := [name for name, task in schema.tasks.items() if tasks.setdefault(name, task) != task]:
            raise HomeroomError(
                f"{path} and an earlier schema differ on the task {listing(differing)}. "
                "Declare its columns alike in both rooms' homeroom.toml, and export them again."
            )
        declared = schema.settings.tasks | declared
    settings = schemas[0].settings.model_copy(update={"tasks": declared})
    return PublicSchema(settings=settings, tasks=dict(sorted(tasks.items())))


def provision(
    folder: Path,
    rooms: Sequence[str] = (),
    schema: PublicSchema | None = None,
    *,
    revoke: Sequence[str] = (),
    host: str | None = None,
    port: int | None = None,
    quorum: int | None = None,
    status: bool | None = None,
    rank: Sequence[str] | None = None,
) -> Charter:
    """Write the kits, or bring them up to date: add `rooms`, drop the revoked, and renew every certificate.

    With `status`, as in new kits, edges report on themselves, and on the air and sensors of the tasks to `rank`.
    What is not given stays as it was. Keys for masks, and whatever else a kit has come to hold, are left alone.
    """
    require_flare()
    earlier = _authority(folder)
    before: dict[str, object] = (
        dict(earlier.charter) if earlier else {"host": "localhost", "port": PORT, "quorum": None}
    )
    if status is False and rank:
        raise HomeroomError("Rooms are ranked by their status reports. Leave out --no-status, or --rank.")
    reporting = earlier.charter.reporting if earlier else Reporting()
    if status or rank is not None:
        reporting = Reporting(ranked=tuple(dict.fromkeys(rank))) if rank is not None else reporting or Reporting()
    before["reporting"] = None if status is False else reporting
    if not (schema or earlier):
        raise HomeroomError("The first provisioning needs --schema. Write it with `homeroom schema` in one room.")
    keys = dict(earlier.charter.parties) if earlier else {}
    revoked = (*(earlier.charter.revoked if earlier else ()), *revoke)
    for room in revoke:
        if room == COORDINATOR or not keys.pop(room, None):
            raise HomeroomError(f"Cannot revoke {room!r}, which is not one of the rooms in {folder}. Check its name.")
    _check_names([room for room in rooms if room == COORDINATOR or room not in keys], [*keys, *revoked])
    secrets = {name: os.urandom(32) for name in (COORDINATOR, *rooms) if name not in keys}
    keys |= {name: Keyring(secret).public for name, secret in secrets.items()}
    given = {name: value for name, value in {"host": host, "port": port, "quorum": quorum}.items() if value is not None}
    charter = Charter.model_validate(before | dict(schema or {}) | given | {"parties": keys, "revoked": revoked})
    charter = charter.model_copy(update={"settings": _without_aliases(charter.settings)})
    _check(charter)

    root, files = flare_files(charter, earlier.root if earlier else None)
    software = installer_files()
    for name, own in files.items():
        contents = {f"{FLARE}/{path}": content for path, content in own.items()} | software
        contents |= {KEY: secrets[name]} if name in secrets else {}
        with writing(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / name).mkdir(mode=0o700, exist_ok=True)
            for outdated in (*(folder / name).glob("homeroom-*.service"), *(folder / name).glob(f"{SOFTWARE}/*")):
                outdated.unlink()
            for path, content in contents.items():
                (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
                write_file(folder / name / path, content)
        write_json(folder / name / CARD, Card(name=name, expires=expiry(own), charter=charter))
    write_json(folder / AUTHORITY, Authority(root=root, charter=charter))
    return charter


def is_of_rooms(task: Task) -> bool:
    """Whatever its declared unit, it has no person and no reading of a body."""
    return not (task.person or any(map(is_of_a_body, task.feature_names)))


def _authority(folder: Path) -> Authority | None:
    if (folder / AUTHORITY).exists():
        return read_json(folder / AUTHORITY, Authority, "Restore it from a backup, or provision a new folder.")
    if is_taken(folder):
        raise HomeroomError(f"{folder} exists and has no {AUTHORITY}. Choose a new folder, or the one of the kits.")
    return None


def _check_names(added: Sequence[str], known: Sequence[str]) -> None:
    taken = {key(name) for name in (*known, COORDINATOR, AUTHORITY, site(COORDINATOR))}
    for room in added:
        if not _ROOM.fullmatch(room):
            raise HomeroomError(f"{room!r} cannot name a room. Use up to 60 letters, digits, dashes, dots and spaces.")
        if key(room) in taken:
            raise HomeroomError(f"The name {room!r} is given twice, is reserved or was revoked. Choose another.")
        taken.add(key(room))


def _check(charter: Charter) -> None:
    rooms, settings = len(charter.rooms), charter.settings
    if not 2 <= rooms <= MOST_ROOMS:
        raise HomeroomError(f"A deployment has from 2 to {MOST_ROOMS:,} rooms, not {rooms}. Name them with --rooms.")
    if charter.quorum is not None and not 2 <= charter.quorum <= rooms:
        raise HomeroomError(f"The quorum is {charter.quorum}. Give a --quorum from 2 to {rooms}, the number of rooms.")
    if not _HOST.fullmatch(charter.host):
        raise HomeroomError(f"--host is {charter.host!r}. Give a host name or IPv4 address of up to 63 characters.")
    if not 0 < charter.port < 2**16:
        raise HomeroomError(f"--port is {charter.port}. Give a number from 1 to 65535.")
    for name in charter.reporting.ranked if charter.reporting else ():
        if name not in charter.tasks:
            raise HomeroomError(f"Cannot rank {name!r}, which is not a task. The schema has {listing(charter.tasks)}.")
        if not (charter.tasks[name].impersonal and is_of_rooms(charter.tasks[name])):
            raise HomeroomError(
                f'Cannot rank {name!r}: nothing about a pupil may travel. A task to rank needs unit = "row" under '
                f"[tasks.{name}] in the schema's settings, and no column of people or reading of a body."
            )
    if not (plan := deployable(settings.training, settings.privacy).plan(charter.tasks.values(), rooms)).releases:
        raise HomeroomError(
            f"Every task ({listing(charter.tasks)}) is kept in its rooms, so there is nothing to train together. "
            "`homeroom init` says why. Mend that, and export the schema again."
        )
    require_no_overflow(plan)
