"""Sending the journal to MQTT and through Apprise. Each destination keeps its own place in it, on disk."""

import json
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from apprise import Apprise, NotifyFormat, NotifyType

from homeroom.api.marks import digest
from homeroom.errors import HomeroomError
from homeroom.live.broker import Broker
from homeroom.live.episodes import JOURNAL
from homeroom.live.metrics import Metrics
from homeroom.storage import write_file

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 300.0  # seconds
_TITLES = {"unusual": "unusual readings", "limit": "a reading beyond its limit", "silent": "silence", "gap": "a gap"}
_log = logging.getLogger("homeroom.live")


class Destination(NamedTuple):
    name: str  # for logs and metrics, since an address holds secrets
    address: str
    send: Callable[[str], bool]  # a line of the journal


def destinations(broker: Broker, room: str) -> list[Destination]:
    """The broker, and each Apprise URL in HOMEROOM_NOTIFY."""
    for library in ("apprise", "urllib3"):  # they log addresses and replies
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    found = [Destination("mqtt", "mqtt", partial(broker.publish, f"homeroom/{room}/episodes"))]
    for place, url in enumerate(os.environ.get("HOMEROOM_NOTIFY", "").split(), 1):
        if not (service := Apprise()).add(url):
            raise HomeroomError(f"Address {place} in HOMEROOM_NOTIFY is not one that Apprise knows. Correct it.")
        found.append(Destination(f"notify-{place}", url, partial(_notify, service)))
    return found


def _notify(service: Apprise, line: str) -> bool:
    event = json.loads(line)
    start, end = (time and f"{datetime.fromisoformat(time):%Y-%m-%d %H:%M}" for time in (event["start"], event["end"]))
    title = f"{event['room']}, {event['task']}: {'end of ' if end else ''}{_TITLES[event['kind']]}"
    body = f"{f'From {start} to {end}' if end else f'Since {start}'}: {event['reason']}. Episode {event['id']}."
    kind = NotifyType.SUCCESS if end else NotifyType.WARNING
    return bool(service.notify(body, title, kind, body_format=NotifyFormat.TEXT))


@contextmanager
def sending(folder: Path, to: list[Destination], metrics: Metrics) -> Iterator[None]:
    """Send in the background while the block runs. A destination that is new begins with the next event."""
    journal, stop, threads = folder / JOURNAL, threading.Event(), []
    size = journal.stat().st_size
    for destination in to:
        cursor, sent = folder / f"{digest(destination.address)}.sent", size
        with suppress(FileNotFoundError, ValueError):
            sent = int(cursor.read_bytes())
        sent = 0 if sent > size else sent  # the journal has been emptied
        write_file(cursor, b"%d" % sent)
        arguments = (journal, cursor, sent, destination, stop, metrics)
        threads.append(threading.Thread(target=_send, args=arguments, daemon=True))
        threads[-1].start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(timeout=2)


def _send(
    journal: Path, cursor: Path, sent: int, destination: Destination, stop: threading.Event, metrics: Metrics
) -> None:
    pause = _FIRST_PAUSE
    while not stop.is_set():
        # Whatever goes wrong here, the event must be tried again, and the error's text may hold the address.
        with suppress(Exception):
            with journal.open("rb") as file:
                file.seek(sent)
                line = file.readline()
            if not line.endswith(b"\n"):
                stop.wait(0.2)
                continue
            if destination.send(line.decode().rstrip()):
                sent, pause = sent + len(line), _FIRST_PAUSE
                metrics.deliveries.labels(destination.name, "sent").inc()
                write_file(cursor, b"%d" % sent)
                continue
        metrics.deliveries.labels(destination.name, "failed").inc()
        _log.warning("Could not send an episode to %s. Trying again in %g s.", destination.name, pause)
        stop.wait(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
