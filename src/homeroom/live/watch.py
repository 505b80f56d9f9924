"""`watch`: a room, its broker and its outbox, until told to stop."""

import json
import math
import threading
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from homeroom.campus.loading import find_settings
from homeroom.campus.settings import folder_name
from homeroom.episodes.store import FOLDER, JOURNAL
from homeroom.errors import HomeroomError
from homeroom.live.broker import Broker, Subscription
from homeroom.live.destinations import destinations
from homeroom.live.metrics import Metrics
from homeroom.live.outbox import sending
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
    broker, filters, meters = Broker.at(mqtt), topics_of(Path(campus), room).filters, Metrics()
    settings = find_settings(campus)
    to, stop = destinations(broker, room, settings), stop or threading.Event()
    with Lease(folder) as lease, meters.served(metrics), threadpool_limits(1):
        append(folder / JOURNAL, b"")
        drop_torn_line(folder / JOURNAL)
        watched = Room(Path(run), Path(campus), room, meters, Path(scores) if scores else None)
        with sending(folder, to, settings, meters), closing(_subscription(broker, folder, filters)) as subscription:
            _follow(subscription, watched, lease, folder / "listening", meters, stop)
            watched.episodes.save(math.inf)


def _follow(
    subscription: Subscription, room: Room, lease: Lease, listening: Path, meters: Metrics, stop: threading.Event
) -> None:
    """The file `listening` is touched while the broker is connected, so its time says when an absence began."""
    ticked, connection = 0.0, None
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
            meters.connected.set(subscription.is_connected)
            if subscription.is_connected:
                with writing(listening):
                    listening.touch(mode=0o600)
            ticked = time.monotonic()


def _subscription(broker: Broker, folder: Path, filters: list[str]) -> Subscription:
    """The room remembers its session, and what it subscribed to, which may no longer be wanted."""
    path, name, before = folder / "session.json", f"homeroom{uuid.uuid4().hex[:15]}", list[str]()
    with suppress(FileNotFoundError, ValueError):
        name, *before = json.loads(path.read_bytes())

    def save(subscribed: list[str]) -> None:
        replace(path, json.dumps([name, *subscribed]).encode())

    save(sorted({*before, *filters}))
    return Subscription(broker, name, filters, sorted({*before} - {*filters}), lambda: save(filters))
