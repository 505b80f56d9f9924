"""What a machine serves: its kits, its broker and its console's certificate."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from homeroom.deploy.flare import require_flare
from homeroom.deploy.kit import CARD, COORDINATOR, open_kit, read_card
from homeroom.errors import HomeroomError
from homeroom.live.links import CONSOLE
from homeroom.storage import write_file


def kit_around(run: Path) -> Path | None:
    """An edge and a coordinator keep their run in their kit, unless told otherwise."""
    folder = run.absolute().parent
    return folder if (folder / CARD).is_file() else None


def checked_kits(kits: Sequence[Path]) -> tuple[Path, ...]:
    roles = [open_kit(kit).role for kit in kits]
    if len(set(roles)) < len(roles):
        raise HomeroomError("--kit takes one room's kit and the coordinator's at most. Leave out the others.")
    if roles:
        require_flare()
    return tuple(kit.absolute() for kit in kits)


def coordinator_among(*kits: Path | None) -> Path | None:
    return next((kit for kit in kits if kit and read_card(kit).name == COORDINATOR), None)


class Served(BaseModel):
    """What `serve` was last started with, so that `doctor` need not be told."""

    mqtt: str | None = None
    cert: Path | None = None
    kits: tuple[Path, ...] = ()

    def write(self, campus: Path) -> None:
        write_file(campus / CONSOLE / "served.json", self.model_dump_json().encode())

    @classmethod
    def read(cls, campus: Path) -> Served:
        with suppress(OSError, ValueError):
            return cls.model_validate_json((campus / CONSOLE / "served.json").read_bytes())
        return cls()
