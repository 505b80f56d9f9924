"""An edge as a service: it stays connected while its files cannot be used, and reports on itself all the while."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from homeroom.campus.loading import find_settings
from homeroom.campus.names import key
from homeroom.campus.settings import Settings
from homeroom.deploy.edge import Edge
from homeroom.deploy.kit import COORDINATOR, Kit
from homeroom.deploy.messages import Link, Post
from homeroom.deploy.provision import is_of_rooms
from homeroom.deploy.report import ADDRESS, Report, Sensors, Spent, machine_report
from homeroom.episodes.air import ranking
from homeroom.episodes.episode import HEALTH
from homeroom.episodes.rhythm import GIVEN_UP
from homeroom.episodes.store import FOLDER, Store
from homeroom.errors import HomeroomError
from homeroom.operations import upkeep
from homeroom.operations.served import Served
from homeroom.privacy.accounting import epsilon_of
from homeroom.privacy.ledger import Ledger
from homeroom.runs import archive
from homeroom.runs.manifest import Manifest, read_manifest
from homeroom.scoring.timeline import DAY

_EVERY = 5.0  # seconds between reports, which also show that an edge without usable files is alive
_FRESH = 30.0  # seconds for which the facts are kept
_RETRY = 60.0  # seconds between attempts to read the files
_LISTENING = timedelta(minutes=2)  # without a broker, after which an edge no longer counts as listening
_DAYS = 7


@dataclass
class Reporter:
    kit: Kit
    data: Path
    run: Path
    console: str | None = None
    ledger: Ledger | None = None  # the edge's, once it has read its files

    def __post_init__(self) -> None:
        if self.console and not re.fullmatch(ADDRESS, self.console):
            raise HomeroomError("--console is no address of a page. Write it like https://room-01.school.example:8443.")

    def report(self) -> Report:
        """A part that cannot be read is left out, since the rest must still travel."""
        card, now = self.kit.card, datetime.now(UTC)
        room = self.data / card.name if (self.data / card.name).is_dir() else self.data.absolute()
        campus = room.parent if room.name == card.name else room
        nightly = upkeep.standing(campus, now, self.run)
        facts: dict[str, object] = {"refreshed": nightly.worked("refresh"), "is_kept_up": nightly.is_well}
        facts["console"] = self.console
        manifest = None
        with suppress(HomeroomError):
            facts["trained"] = (manifest := read_manifest(self.run)).started
        if self.ledger:
            epsilon = epsilon_of(self.ledger.spent_this_year(), card.charter.settings.privacy.delta)
            facts["spent"] = Spent(cost=self.ledger.spent_ever(), epsilon=epsilon)
        if Served.read(campus).mqtt and nightly.record and now - nightly.record.began > _LISTENING:
            facts["is_listening"] = False  # unless it has ever reached its broker
        with suppress(OSError):
            heard = datetime.fromtimestamp((room / FOLDER / "listening").stat().st_mtime, UTC)
            facts["is_listening"] = now - heard < _LISTENING
        with suppress(HomeroomError):
            if card.charter.reporting and (ranked := card.charter.reporting.ranked):
                tasks = _rooms_own(ranked, find_settings(campus), manifest, card.name)
                facts["sensors"] = _sensors(Store(room), tasks, now.timestamp())
        folder = self.data if self.data.is_dir() else self.kit.folder
        return Report.model_validate(dict(machine_report(folder, card.expires)) | facts)

    @contextmanager
    def reporting(self, link: Link) -> Iterator[None]:
        """In the background, if the kit says so."""
        post, stop = Post(self.kit, link), threading.Event()

        def send() -> None:
            while True:
                report, ledger = self.report(), self.ledger
                for _ in range(int(_FRESH / _EVERY)):
                    post.send(COORDINATOR, archive.to_bytes(report.model_copy(update={"clock": datetime.now(UTC)})))
                    if stop.wait(_EVERY):
                        return
                    if self.ledger is not ledger:
                        break

        if self.kit.card.charter.reporting:
            threading.Thread(target=send, daemon=True).start()
        try:
            yield
        finally:
            stop.set()


def when_ready(start: Callable[[], Edge], say: Callable[[str], None]) -> Edge:
    """A new room has no readings yet, and an old one's only sensor may have died."""
    is_said = False
    while True:
        try:
            return start()
        except HomeroomError:  # its text may quote a row, and this goes to the system's log
            if not is_said:
                say("This room cannot train yet, since it has no usable readings. `homeroom doctor` says why.")
            is_said = True
            time.sleep(_RETRY)


def _rooms_own(ranked: tuple[str, ...], settings: Settings, manifest: Manifest | None, room: str) -> set[str]:
    """The watched tasks among those named, but for any that this room's own settings or run connect with people."""
    topics, named = settings.live.topics, set(map(key, ranked))
    named -= {key(told.task) for pattern, told in topics.items() if told.person or "{person}" in pattern}
    named -= {key(name) for name, told in settings.tasks.items() if told.person or told.unit == "person"}
    if manifest:
        named -= {key(name) for name in manifest.campus.tasks if not is_of_rooms(manifest.campus.task_of(room, name))}
    return {told.task for told in topics.values() if key(told.task) in named}


def _sensors(store: Store, tasks: set[str], now: float) -> Sensors:
    memories = [memory for task in tasks if (memory := store.memory(task))]
    lasts = {source: one.last for memory in memories for source, one in memory.devices.items()}
    known = {source for source, last in lasts.items() if now - last < GIVEN_UP}
    week = (("", one) for one in store.tallies(since=int(now // DAY) + 1 - _DAYS) if one.source in lasts)
    _, hours, above_1000, above_1500 = (ranking(week).rows() or [("", 0, 0, 0)])[0]
    problems = (one for one in store.episodes(since=now) if one.is_open and one.task in tasks and one.kind in HEALTH)
    latest = max(lasts.values(), default=0)
    return Sensors(
        hours=hours,
        above_1000=above_1000,
        above_1500=above_1500,
        known=len(known),
        faulty=len(known & {source for one in problems for source in one.sources}),
        latest=datetime.fromtimestamp(latest // 60 * 60, UTC) if latest else None,
    )
