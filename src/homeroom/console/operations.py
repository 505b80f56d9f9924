"""Work that reads the whole campus. It runs in a thread, one at a time, while its page waits."""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from homeroom.console.jobs import log_failure
from homeroom.errors import HomeroomError

_KEPT = 1800.0  # seconds; a result may hold a pupil's rows
_ALONE = threading.Lock()


@dataclass
class Operation:
    kind: str
    owner: str
    about: dict[str, Any]
    name: str = field(default_factory=lambda: secrets.token_hex(12))
    result: Any = None
    error: str | None = None  # empty for a fault of ours
    ended: float | None = None


_latest: dict[str, Operation] = {}  # by owner


def begin(operation: Operation, work: Callable[[], Any]) -> Operation:
    """It takes the place of its owner's last. A server that is told to stop waits for it."""

    def run() -> None:
        with _ALONE:
            try:
                operation.result = work()
            except HomeroomError as error:
                operation.error = str(error)
            except Exception as error:
                log_failure(operation.kind, error)
                operation.error = ""
        operation.ended = time.monotonic()

    _latest[operation.owner] = operation
    threading.Thread(target=run, daemon=False).start()
    return operation


def find(name: str, owner: str) -> Operation | None:
    for old in [one for one in _latest.values() if one.ended and time.monotonic() - one.ended > _KEPT]:
        _latest.pop(old.owner, None)
    found = _latest.get(owner)
    return found if found and found.name == name else None


def forget_previews() -> None:
    for owner in [owner for owner, one in _latest.items() if one.kind == "preview"]:
        _latest.pop(owner, None)
