"""The two records that must never go backwards, the ledger and the erasures, wherever they can be found."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from homeroom.campus.loading import find_settings
from homeroom.deploy.kit import CARD
from homeroom.errors import HomeroomError
from homeroom.privacy import ledger
from homeroom.privacy.ledger import Entry, Ledger
from homeroom.rights.register import Erased
from homeroom.runs.manifest import read_manifest


@dataclass
class Records:
    entries: list[Entry] = field(default_factory=list)
    erasures: list[Erased] = field(default_factory=list)


def ledgers(run: Path, campus: Path) -> dict[Path, str | None]:
    """Every file that may hold the campus's spending, with its room. The first is the one that is charged."""
    named = []
    with suppress(HomeroomError):  # whoever reads the settings or the run for their own sake says why
        named += filter(None, [find_settings(campus).privacy.ledger])
    with suppress(HomeroomError):
        standing = read_manifest(run).ledger
        # One with the usual name lies in a campus's folder, and so is another campus's unless it is found below.
        named += [standing.path] if standing and standing.path.name != ledger.FILE_NAME else []
    found = dict.fromkeys([*(path for path in named if path.parent.is_dir()), campus / ledger.FILE_NAME])
    return found | {path: path.parent.name for path in sorted(campus.glob(f"*/{ledger.FILE_NAME}"))}


def whole_ledger(run: Path, campus: Path) -> Ledger:
    first, *_ = found = ledgers(run, campus)
    return Ledger(first, None, {path: room for path, room in found.items() if path.resolve() != first.resolve()})


def kit_around(run: Path) -> Path | None:
    """An edge and a coordinator keep their run in their kit, unless told otherwise."""
    folder = run.absolute().parent
    return folder if (folder / CARD).is_file() else None
