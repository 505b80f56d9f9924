"""Sending the journal and the daily digest. Each destination has a thread, and keeps its own place on disk."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from homeroom.campus.settings import Settings
from homeroom.episodes.episode import digest
from homeroom.episodes.store import JOURNAL, Action, Store
from homeroom.errors import HomeroomError
from homeroom.live import links
from homeroom.live.broker import Broker
from homeroom.live.destinations import Destination, destinations, read_event
from homeroom.live.metrics import Metrics
from homeroom.reporting import digests
from homeroom.reporting.listing import Wording
from homeroom.scoring.timeline import DAY
from homeroom.storage import write_file

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 300.0  # seconds
_GIVEN_UP = 7 * DAY
_DIGEST = -1  # among the places of events
_log = logging.getLogger("homeroom.live")


class Owed(BaseModel):
    events: dict[int, float] = {}  # by place in the journal: since when
    digested: float = 0.0  # when the last digest was due


class Sender:
    """An event that fails waits by itself, so that it holds up only the later events of its own episode."""

    def __init__(self, folder: Path, to: Destination, settings: Settings, metrics: Metrics, now: float) -> None:
        """A destination that is new begins with the next event."""
        self._folder, self._to, self._settings, self._metrics = folder, to, settings, metrics
        self._journal, self._cursor = folder / JOURNAL, folder / f"{digest(to.address + to.recipient)}.sent"
        self._read = size = self._journal.stat().st_size
        self._owed = Owed(digested=self._due(now))
        for path in (folder / f"{digest(to.address)}.sent", self._cursor):  # a recipient may have had no cursor yet
            with suppress(FileNotFoundError, ValueError):
                self._read = int(path.read_bytes())
        with suppress(FileNotFoundError, ValueError):
            self._owed = Owed.model_validate_json(self._cursor.with_suffix(".owed").read_bytes())
        if self._read > size:  # the journal has been emptied
            self._read, self._owed.events = 0, {}
        self._waits: dict[int, tuple[float, float]] = {}  # by place: the next attempt, and the pause after that
        self._events: dict[int, tuple[str, bool]] = {}  # by place: its episode, and whether it is urgent
        for place in list(self._owed.events):
            self._note(place, self._line(place), self._owed.events.pop(place))
        self._save()

    def step(self, now: float) -> bool:
        """Try the most pressing thing that is due. Returns whether there was any."""
        read = self._read
        while (line := self._line(self._read)).endswith(b"\n"):
            self._note(self._read, line, now)
            self._read += len(line)
        if self._read != read:
            self._save()
        firsts = {self._events[place][0]: place for place in sorted(self._owed.events, reverse=True)}.values()
        ready = [place for place in firsts if self._is_due(place, now)]
        if ready:
            place = min(ready, key=lambda place: (not self._events[place][1], place in self._waits, place))
            is_sent = self._attempt(place, partial(self._to.send, text := self._line(place).decode().rstrip()), now)
            if is_sent:
                self._told([self._events[place][0]], read_event(text)["event"], now)
            if is_sent or now - self._owed.events[place] > _GIVEN_UP:
                del self._owed.events[place], self._events[place]
                self._save()
        elif self._owed.digested < (due := self._due(now)) and self._is_due(_DIGEST, now) and self._digest(now):
            self._owed.digested = due
            self._save()
        return bool(ready)

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                stop.wait(0 if self.step(time.time()) else 0.2)
            except Exception:  # such as a full disk; its text may hold the address
                _log.warning("Cannot work through the episodes for %s. Check the disk.", self._to.name)
                stop.wait(30)

    @property
    def files(self) -> set[Path]:
        """That keep its place."""
        return {self._cursor, self._cursor.with_suffix(".owed")}

    def _is_due(self, place: int, now: float) -> bool:
        return place not in self._waits or self._waits[place][0] <= now

    def _line(self, place: int) -> bytes:
        with self._journal.open("rb") as file:
            file.seek(place)
            return file.readline()

    def _note(self, place: int, line: bytes, since: float) -> None:
        try:
            event = read_event(line.decode())
            if self._to.wants(event):
                self._events[place], self._owed.events[place] = (event["id"], event["severity"] == "urgent"), since
        except ValueError, KeyError, TypeError:
            _log.warning("A damaged line of %s was not sent to %s.", JOURNAL, self._to.name)

    def _digest(self, now: float) -> bool:
        if not self._to.tell:
            return True
        episodes, words = Store(self._folder.parent).episodes(since=self._owed.digested), Wording(self._settings)
        listed = [one for one in episodes if self._to.takes(vars(one)) and one.severity != "note" and not one.replaced]
        if not listed:
            return True
        title = words.say.plain("episode.digest", room=self._folder.parent.name)
        text = f"{digests.digest(listed, words)}\n{links.link(self._folder.parent.parent)}".rstrip()
        if is_sent := self._attempt(_DIGEST, partial(self._to.tell, title, text), now):
            self._told([one.id for one in listed], "digest", now)
        return is_sent

    def _told(self, episodes: list[str], event: str, now: float) -> None:
        with suppress(HomeroomError):  # sending must go on while the store cannot be used
            Store(self._folder.parent).act(Action(one, now, self._to.name, "told", event) for one in episodes)

    def _attempt(self, place: int, send: Callable[[], bool], now: float) -> bool:
        is_sent, (_, pause) = False, self._waits.pop(place, (0, _FIRST_PAUSE))
        with suppress(Exception):  # whatever goes wrong, it must be tried again
            is_sent = send()
        self._metrics.deliveries.labels(self._to.name, "sent" if is_sent else "failed").inc()
        if not is_sent:
            _log.warning("Could not send an episode to %s. Trying again in %g s.", self._to.name, pause)
            self._waits[place] = now + pause, min(2 * pause, _LONGEST_PAUSE)
        return is_sent

    def _due(self, now: float) -> float:
        """The last time at which a digest was."""
        clock = datetime.fromtimestamp(now, ZoneInfo(self._settings.timezone))
        due = clock.replace(hour=self._settings.episodes.digest_hour, minute=0, second=0, microsecond=0)
        return (due if due <= clock else due - timedelta(days=1)).timestamp()

    def _save(self) -> None:
        write_file(self._cursor.with_suffix(".owed"), self._owed.model_dump_json().encode())
        write_file(self._cursor, b"%d" % self._read)


class Outbox:
    """A room's senders, which work in the background, by the routes of the latest settings.

    Without a broker they are a district's, whose events are about any room.
    """

    def __init__(self, folder: Path, broker: Broker | None, metrics: Metrics) -> None:
        self._folder, self._broker, self._metrics = folder, broker, metrics
        self._stop, self._threads = threading.Event(), list[threading.Thread]()
        self._followed: object = None
        self._files: set[Path] = set()

    def follow(self, settings: Settings) -> None:
        if (wanted := (settings.episodes, settings.timezone)) == self._followed:
            return
        room, is_first, self._followed = self._folder.parent, self._followed is None, wanted
        try:
            to = destinations(self._broker, room.name if self._broker else None, settings, room.parent)
        except HomeroomError as error:
            if is_first:
                raise
            _log.warning("%s The earlier routes stay.", error)
            return
        self.close()
        self._stop, senders = (
            threading.Event(),
            [Sender(self._folder, one, settings, self._metrics, time.time()) for one in to],
        )
        # A route that is removed, and later added again, must not be sent all that happened in between.
        files = {path for sender in senders for path in sender.files}
        for path in self._files - files:
            path.unlink(missing_ok=True)
        self._files = files
        self._threads = [threading.Thread(target=sender.run, args=(self._stop,), daemon=True) for sender in senders]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join(timeout=2)
