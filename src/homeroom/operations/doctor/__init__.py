"""`doctor`: every check of a machine, each with its mend. It changes nothing."""

from collections.abc import Callable, Iterator
from pathlib import Path

from homeroom.errors import HomeroomError
from homeroom.operations.doctor import links, machine, stored
from homeroom.operations.doctor.finding import Finding, Subject, broken
from homeroom.operations.served import Served, kit_around

_CHECKS: dict[str, Callable[[Subject], Iterator[Finding]]] = {
    "settings": stored.settings,
    "files": stored.files,
    "run": stored.run,
    "ledger": stored.ledger,
    "episodes": stored.episodes,
    "nightly work": stored.nightly_work,
    "clock": machine.clock,
    "disk": machine.disk,
    "certificates": machine.certificates,
    "broker": links.broker,
    "destinations": links.recipients,
    "district": links.district,
}


def examine(
    run: Path, campus: Path, *, mqtt: str | None = None, kits: tuple[Path, ...] = (), test_alert: bool = False
) -> Iterator[tuple[str, Finding]]:
    """Each finding with its check's name. `mqtt` and `kits` default to what `serve` was last given."""
    if not campus.is_dir():
        raise HomeroomError(f"{campus} is not a folder. Name the campus's folder with --campus.")
    served = Served.read(campus)
    kits = kits or tuple(filter(Path.is_dir, served.kits)) or tuple(filter(None, [kit_around(run)]))
    subject = Subject(run, campus, mqtt or served.mqtt, kits, served.cert, test_alert)
    for name, check in _CHECKS.items():
        try:
            yield from ((name, finding) for finding in check(subject))
        except HomeroomError as error:
            yield name, broken(str(error))
        except OSError as error:
            yield (
                name,
                broken(f"{error.filename or 'The system'}: {error.strerror or error}.", "Check its permissions."),
            )
