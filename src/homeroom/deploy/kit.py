"""A kit: the folder that makes a machine the coordinator, or one room's edge."""

import hashlib
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, Field, model_validator

from homeroom.campus.schema import Task
from homeroom.campus.settings import Section, Settings
from homeroom.errors import HomeroomError
from homeroom.privacy.masks import Keyring
from homeroom.runs import migrations
from homeroom.storage import locked, write_file

COORDINATOR = "coordinator"
CARD, KEY, FLARE = "kit.json", "mask.key", "flare"

PublicKey = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class PublicSchema(Section):
    """What provisioning needs to know of the data. None of it is a value from a row."""

    format: Literal[2] = 2
    settings: Settings
    tasks: Annotated[dict[str, Task], Field(min_length=1)]

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, found: Any) -> Any:
        if isinstance(found, dict) and found.get("format") == 1:
            migrations.public_schema(found)
        return found


class Reporting(Section):
    """The owner's word that edges report on themselves, and on the air and the sensors of the `ranked` tasks."""

    ranked: tuple[str, ...] = ()


class Charter(PublicSchema):
    """What all parties agree on. Each has it from its own kit, never from the coordinator."""

    host: str
    port: int
    quorum: int | None  # as it was asked for
    parties: dict[str, PublicKey]  # the keys of the coordinator and of each room
    revoked: tuple[str, ...] = ()
    reporting: Reporting | None = None

    @property
    def rooms(self) -> dict[str, str]:
        return {name: key for name, key in sorted(self.parties.items()) if name != COORDINATOR}

    @property
    def fewest(self) -> int:
        """The smallest roster: by default most of the rooms, and the three that shared noise needs."""
        return self.quorum or min(len(self.rooms), max(3, len(self.rooms) // 2 + 1))


class Card(Section):
    name: str
    expires: AwareDatetime  # of its certificate
    charter: Charter


@dataclass(frozen=True)
class Kit:
    folder: Path
    card: Card
    keyring: Keyring

    @property
    def role(self) -> str:
        return COORDINATOR if self.card.name == COORDINATOR else "edge"


def read_card(folder: Path) -> Card:
    return read_json(folder / CARD, Card, "Name a kit that `homeroom provision` wrote, or copy it again.")


def open_kit(folder: Path, *, coordinator: bool | None = None) -> Kit:
    card = read_card(folder)
    if coordinator not in (None, card.name == COORDINATOR):
        wanted = "the coordinator's" if coordinator else "a room's"
        raise HomeroomError(f"{folder} is the kit of {card.name}. This command needs {wanted}.")
    try:
        keyring = Keyring((folder / KEY).read_bytes())
        if keyring.public != card.charter.parties.get(card.name):
            raise ValueError("it is another party's")
    except (OSError, ValueError) as error:
        raise HomeroomError(f"{folder / KEY} is missing, damaged or not this kit's. Copy it again.") from error
    return Kit(folder, card, keyring)


def hold(kit: Kit) -> AbstractContextManager[None]:
    """Keep a second process from using the same kit."""
    return locked(kit.folder / "kit.lock", f"Another process is using {kit.folder}. Stop it first.")


def site(name: str) -> str:
    """A party's name in FLARE, which allows only ASCII."""
    return "server" if name == COORDINATOR else f"room-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def read_json[M: BaseModel](path: Path, kind: type[M], mend: str) -> M:
    try:
        return kind.model_validate_json(path.read_bytes())
    except OSError as error:
        raise HomeroomError(f"Cannot read {path}: {error.strerror}. {mend}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise HomeroomError(f"{path} is damaged, or of another kind or release. {mend}") from error


def write_json(path: Path, value: BaseModel) -> None:
    write_file(path, value.model_dump_json(indent=1).encode())
