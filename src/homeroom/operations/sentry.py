"""Alerts about a district's servers. They are episodes, so routes, digests and retries work as for a room's."""

import math
import secrets
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from homeroom.campus.settings import Settings
from homeroom.deploy.kit import COORDINATOR, Kit
from homeroom.episodes.episode import Episode
from homeroom.episodes.gathering import Event
from homeroom.episodes.store import FOLDER, JOURNAL, Store
from homeroom.live.episodes import journal_line
from homeroom.live.links import CONSOLE
from homeroom.live.metrics import Metrics
from homeroom.live.outbox import Outbox
from homeroom.live.recording import append, drop_torn_line
from homeroom.operations.district import concerns, detail, survey, with_concerns
from homeroom.reporting.listing import Wording

TASK = "server"  # by which a route can choose these


class Sentry:
    def __init__(self, kit: Kit, campus: Path) -> None:
        self._kit, folder = kit, campus / CONSOLE / "district"
        self._store, self._journal = Store(folder), folder / FOLDER / JOURNAL
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        append(self._journal, b"")
        drop_torn_line(self._journal)
        self._outbox = Outbox(self._journal.parent, None, Metrics())

    def look(self, settings: Settings, now: datetime) -> list[Event]:
        """Begin an episode for each new concern, and end those whose server has been heard to be well."""
        self._outbox.follow(settings := with_concerns(settings))
        district, words, time = survey(self._kit, settings, now), Wording(settings), now.timestamp()
        servers = {one.name: one for one in (district.coordinator, *district.edges)}
        standing = {(one.room, one.problem): one for one in self._store.episodes(since=math.inf)}
        events = []
        for (name, problem), episode in standing.items():
            server = servers.get(name)  # none if it was revoked
            is_heard = server and (server.status.connected or (name == COORDINATOR and problem != COORDINATOR))
            if server is None or (is_heard and problem not in server.concerns):
                events.append(Event("end", replace(episode, spans=[(episode.first, time)], is_open=False)))
        for name, server in servers.items():
            for problem in server.concerns:
                if (severity := concerns()[problem].severity) != "note" and (name, problem) not in standing:
                    episode = Episode(
                        id=secrets.token_hex(5),
                        room=name,
                        task=TASK,
                        kind="silent" if problem in ("edge", "coordinator") else "limit",
                        problem=problem,
                        severity=severity,
                        reason=detail(problem, server, settings, words.say),
                        zone=settings.timezone,
                        spans=[(time, time)],
                    )
                    events.append(Event("start", episode))
        if events:
            append(self._journal, "".join(f"{journal_line(event, words)}\n" for event in events).encode())
            self._store.save([event.episode for event in events], {})
        return events

    def close(self) -> None:
        self._outbox.close()
