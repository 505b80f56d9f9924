"""`watch`: a room, its broker and its outbox, until told to stop."""

import json
import math
import threading
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

from homeroom.campus.loading import find_settings
from homeroom.campus.settings import folder_name
from homeroom.cores import one_blas_thread
from homeroom.episodes.store import FOLDER, JOURNAL
from homeroom.errors import HomeroomError
from homeroom.live.broker import Broker, Subscription
from homeroom.live.destinations import destinations
from homeroom.live.metrics import Metrics, served
from homeroom.live.outbox import Outbox
from homeroom.live.recording import append, drop_torn_line, replace
from homeroom.live.room import Room, topics_of
from homeroom.storage import Lease, writing

_TICK = 0.5  # seconds between looks at the run and the clock


def watch(
    run: str | Path,
    room: str,
    mqtt: str,
    *,
    campus: str | Path = ".",
    metrics: str | None = "9464",
    scores: str | Path | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Record and score one room's readings until `stop` is set. `run` need not exist yet.

    `metrics` is a port on loopback, or HOST:PORT. `scores` is a JSON Lines file that gains every scored row.
    """
    try:
        folder = Path(campus, folder_name(room), FOLDER)
    except ValueError as error:
        raise HomeroomError(f"--room must name a room's folder: {error}.") from None
    broker, meters = Broker.at(mqtt), Metrics()
    topics_of(Path(campus), room)
    destinations(broker, room, find_settings(campus), Path(campus))
    with Lease(folder) as lease, served(metrics, meters), one_blas_thread():
        _follow(Path(run), lease, broker, meters, stop or threading.Event(), Path(scores) if scores else None)


def watch_among_others(run: Path, room: Path, broker: Broker, meters: Metrics, stop: threading.Event) -> None:
    """`watch`, in one thread of a process that serves the metrics of all its rooms."""
    with Lease(room / FOLDER) as lease:
        _follow(run, lease, broker, meters, stop, None)


def _follow(
    run: Path, lease: Lease, broker: Broker, meters: Metrics, stop: threading.Event, scores: Path | None
) -> None:
    """The file `listening` is touched while the broker is connected, so its time says when an absence began."""
    folder = lease.folder
    campus, name, listening = folder.parent.parent, folder.parent.name, folder / "listening"
    append(folder / JOURNAL, b"")
    drop_torn_line(folder / JOURNAL)
    room, ticked, connection = Room(run, campus, name, meters, scores), 0.0, None
    filters = topics_of(campus, name).filters
    with (
        closing(Outbox(folder, broker, meters)) as outbox,
        closing(_subscription(broker, folder, filters)) as subscription,
    ):
        outbox.follow(room.settings)
        while not stop.is_set():
            room.make_way(lease)
            messages = subscription.receive()
            if subscription.connected and subscription.connected is not connection:
                connection, left = subscription.connected, listening.stat().st_mtime if listening.exists() else None
                room.resume(left, connection.time, forgotten=not connection.has_session)
                ticked = 0.0
            if messages:
                with meters.seconds.time():
                    room.take(messages, time.time())
                subscription.acknowledge(messages)
            if time.monotonic() - ticked > _TICK:
                room.tick(time.time())
                outbox.follow(room.settings)
                meters.connected.set(subscription.is_connected)
                if subscription.is_connected:
                    with writing(listening):
                        listening.touch(mode=0o600)
                ticked = time.monotonic()
        room.episodes.save(math.inf)


def _subscription(broker: Broker, folder: Path, filters: list[str]) -> Subscription:
    """The room remembers its session, and what it subscribed to, which may no longer be wanted."""
    path, name, before = folder / "session.json", f"homeroom{uuid.uuid4().hex[:15]}", list[str]()
    with suppress(FileNotFoundError, ValueError):
        name, *before = json.loads(path.read_bytes())

    def save(subscribed: list[str]) -> None:
        replace(path, json.dumps([name, *subscribed]).encode())

    save(sorted({*before, *filters}))
    return Subscription(broker, name, filters, sorted({*before} - {*filters}), lambda: save(filters))
