"""The job `feed`: a `watch` for every room, each in a thread and with a session of its own."""

import logging
import threading
from contextlib import suppress

from homeroom.campus.layout import holds_episodes, is_foreign
from homeroom.campus.loading import find_settings
from homeroom.campus.names import key
from homeroom.campus.settings import FILE_NAME, folder_name
from homeroom.console import jobs
from homeroom.console.site import Site
from homeroom.cores import one_blas_thread
from homeroom.errors import HomeroomError
from homeroom.live.broker import Broker
from homeroom.live.destinations import destinations
from homeroom.live.metrics import Metrics, served
from homeroom.live.topics import Topics
from homeroom.live.watch import watch_among_others

_PAUSE = 5.0  # seconds between looks for new rooms, and before a room that has failed is watched again
_log = logging.getLogger("homeroom.console")


def rooms_of(site: Site) -> list[str]:
    """Those of the run, the campus's folders and the topics, to which some topic leads."""
    topics, run = find_settings(site.campus).live.topics, site.setup().run
    folders = (one for one in site.campus.glob("*/") if not (is_foreign(one) or holds_episodes(one)))
    named = [*(told.room for told in topics.values() if told.room), *(room for room, _ in (run.places if run else ()))]
    spelt: dict[str, str] = {}
    for name in (*named, *(folder.name for folder in folders)):
        with suppress(ValueError):
            spelt[key(name)] = folder_name(name)
    rooms = sorted(name for name in spelt.values() if not name.startswith("__") and Topics(topics, name).filters)
    if not rooms:
        raise HomeroomError(
            f"No topic in {site.campus / FILE_NAME} leads to a room. Make each room's folder, and add a line such as "
            '"school/{room}/{device}" = { task = "iot" } under [live.topics].'
        )
    for place, (pattern, told) in enumerate(topics.items(), 1):
        if len(rooms) > 1 and told.room is None and "{room}" not in pattern:
            raise HomeroomError(
                f"{site.campus / FILE_NAME}: topic {place} names no room, so all {len(rooms)} rooms would record its "
                "readings. Give it a `room`, or a level {room}."
            )
    return rooms


def check(site: Site) -> None:
    """Refuse at the start what could never work."""
    broker = Broker.at(site.mqtt or "")
    for room in rooms_of(site):
        destinations(broker, room, site.setup().settings)
    with served(site.metrics, {}):
        pass


def follow(site: Site, stop: threading.Event) -> None:
    broker, meters, threads = Broker.at(site.mqtt or ""), dict[str, Metrics](), dict[str, threading.Thread]()
    logging.getLogger("homeroom.live").addFilter(_with_room)
    with served(site.metrics, meters), one_blas_thread():
        while not stop.is_set():
            try:
                rooms, fault = rooms_of(site), ""
            except HomeroomError:  # the rooms that are being watched must go on
                rooms, fault = list(threads), "The topics in the settings cannot be used for new rooms."
            for room in (room for room in rooms if room not in threads):
                given = site, room, broker, meters.setdefault(room, Metrics()), stop
                threads[room] = threading.Thread(target=_watch, args=given, name=room, daemon=True)
                threads[room].start()
            jobs.record("feed", fault)
            stop.wait(_PAUSE)
        for thread in threads.values():
            thread.join()


def _watch(site: Site, room: str, broker: Broker, meters: Metrics, stop: threading.Event) -> None:
    """A room that fails leaves the others alone. The broker keeps its messages, and the first page shows it as lost."""
    while not stop.is_set():
        try:
            watch_among_others(site.run, site.campus / room, broker, meters, stop)
        except HomeroomError as error:
            _log.error("%s: %s", room, error)
        except Exception as error:
            jobs.log_failure(f"Watching {room}", error)
        stop.wait(_PAUSE)


def _with_room(record: logging.LogRecord) -> bool:
    if not (record.threadName or "Thread-").startswith("Thread-"):
        record.msg, record.args = f"{record.threadName}: {record.getMessage()}", ()
    return True
