"""The two records that must never go backwards, the ledger and the erasures, wherever they can be found."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from homeroom.campus.loading import find_settings
from homeroom.campus.settings import PrivacySettings, Settings
from homeroom.deploy.kit import open_kit
from homeroom.errors import HomeroomError
from homeroom.operations.served import kit_around
from homeroom.privacy import ledger
from homeroom.privacy.ledger import Entry, Ledger, Standing
from homeroom.rights.register import Erased
from homeroom.runs.manifest import read_manifest


@dataclass
class Records:
    entries: list[Entry] = field(default_factory=list)
    erasures: list[Erased] = field(default_factory=list)


def as_lines(records: Iterable[Entry | Erased]) -> str:
    return "".join(f"{one.model_dump_json(exclude_none=True)}\n" for one in records)


def ledgers(run: Path, campus: Path) -> dict[Path, str | None]:
    """Every file that may hold the campus's spending, with its room. The first is the one that is charged."""
    named: list[Path] = []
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


def raise_ledger(run: Path, campus: Path, epsilon: float) -> Standing:
    """Stand in for lost entries, so that the last 365 days come to at least `epsilon`."""
    if not 0 < epsilon <= 1000:
        raise HomeroomError(f"--up-to is {epsilon:g}. Give an ε above 0, and at most 1,000.")
    if not (run.exists() or kit_around(run)) or not campus.is_dir():
        raise HomeroomError(f"{campus if run.exists() else run} does not exist. Name the run, and its --campus.")
    privacy = privacy_of(run, campus, kit_around(run))
    with (whole := whole_ledger(run, campus)).held(60):
        whole.charge_up_to(epsilon, privacy.delta)
    return whole.standing(privacy)


def privacy_of(run: Path, campus: Path, kit: Path | None) -> PrivacySettings:
    """The campus's own outrank the kit's, or else the run's."""
    base = open_kit(kit).card.charter.settings if kit else read_manifest(run).settings if run.exists() else Settings()
    return base.privacy.model_copy(update=find_settings(campus).privacy.model_dump(exclude_unset=True))
