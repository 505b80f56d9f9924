"""The coordinator's view of the rooms: who is there, and who has answered."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import cast

from homeroom.deploy.kit import Kit, read_json, write_json
from homeroom.deploy.messages import REFUSALS, Link, Post, Reply, Request
from homeroom.deploy.report import Report
from homeroom.deploy.status import SILENCE, STATUS, RoomStatus, Status
from homeroom.errors import HomeroomError
from homeroom.runs import archive
from homeroom.runs.manifest import FORMAT


class Liveness:
    """`watch` is given the status about once a second."""

    def __init__(self, kit: Kit, link: Link, watch: Callable[[Status], None]) -> None:
        self._kit, self._link, self._watch = kit, link, watch
        self._post = Post(kit, link)
        self._heard: dict[str, tuple[float, Reply]] = {}
        self._published = self._written = 0.0
        self._started, self._gist = datetime.now(UTC), object()
        self._rooms = dict.fromkeys(kit.card.charter.rooms, RoomStatus(connected=False))
        with suppress(HomeroomError):  # what was last heard outlasts a restart
            earlier = read_json(kit.folder / STATUS, Status, "").rooms
            self._rooms |= {room: earlier[room] for room in self._rooms.keys() & earlier.keys()}
        self.verdicts: dict[str, Reply] = {}  # each room's last reply that had a nonce and no words
        self.stage = "Waiting for the rooms"
        self.notes: dict[str, str] = {}
        self.run: str | None = None
        self.is_unfinished, self.is_settled, self.problem = False, False, ""

    def sessions(self) -> dict[str, str]:
        """Of the rooms that are there now. A session ends when either side's link restarts."""
        since = time.monotonic() - SILENCE
        return {room: self._link.session + reply.session for room, (when, reply) in self._heard.items() if when > since}

    def has_other_release(self, room: str) -> bool:
        """Of a room that has been heard."""
        return self._heard[room][1].format != FORMAT

    def send(self, rooms: Collection[str], request: Request) -> None:
        body = archive.to_bytes(request)
        for room in rooms:
            self._post.send(room, body)

    def listen(self, timeout: float = 0.2) -> tuple[str, Reply] | None:
        heard, end = None, time.monotonic() + timeout
        while received := self._post.receive(
            cast(type[Reply | Report], Reply | Report), max(end - time.monotonic(), 0)
        ):
            room, message, _ = received
            if room not in self._rooms:
                break
            if isinstance(message, Reply):
                heard = self._note(room, message)
                break
            self._file(room, message)
            if time.monotonic() > self._published + 1:
                break
        if time.monotonic() > self._published + 1:
            self.publish()
        return heard

    def _note(self, room: str, reply: Reply) -> tuple[str, Reply]:
        if reply.nonce and reply.format != FORMAT:  # it may be too old to refuse by itself
            reply = replace(reply, refusal="release", words=None)
        self._heard[room] = time.monotonic(), reply
        self._update(room, epsilon=reply.epsilon, cap=reply.cap)
        if reply.nonce and reply.words is None:
            self.verdicts[room] = reply
        return room, reply

    def _file(self, room: str, report: Report) -> None:
        most, skew = self._rooms[room].most_spent, (report.clock - datetime.now(UTC)).total_seconds()
        if report.spent and (most is None or report.spent.cost >= most.cost * (1 - 1e-9)):
            most = report.spent
        self._update(room, report=report, skew=round(skew), most_spent=most)

    def _update(self, room: str, **facts: object) -> None:
        self._rooms[room] = self._rooms[room].model_copy(update=facts | {"heard": datetime.now(UTC)})

    def ask(self, rooms: Collection[str], request: Request, deadline: float) -> dict[str, Reply]:
        """The replies that bear this request's nonce and come within `deadline` seconds. Lost rooms end the wait."""
        self.send(rooms, request)
        end, sessions, replies = time.monotonic() + deadline, self.sessions(), dict[str, Reply]()
        waiting, checked = set(rooms), time.monotonic()
        while waiting and time.monotonic() < end:
            if (heard := self.listen()) and heard[0] in waiting and heard[1].nonce == request.nonce:
                replies[heard[0]] = heard[1]
                waiting.remove(heard[0])
            if time.monotonic() > checked + 0.2:
                now, checked = self.sessions(), time.monotonic()
                waiting = {room for room in waiting if room in now and now[room] == sessions.get(room)}
        self.notes |= {room: REFUSALS[reply.refusal] for room, reply in replies.items() if reply.refusal}
        return replies

    def publish(self, *, running: bool = True) -> None:
        now = datetime.now(UTC)
        since = max(self._started, now - timedelta(seconds=SILENCE))
        rooms = {
            room: one.model_copy(
                update={"connected": bool(one.heard and one.heard >= since), "note": self.notes.get(room, "")}
            )
            for room, one in self._rooms.items()
        }
        status = Status(
            time=now,
            expires=self._kit.card.expires,
            running=running,
            stage=self.stage,
            rooms=rooms,
            started=self._started,
            run=self.run,
            is_unfinished=self.is_unfinished,
            is_settled=self.is_settled,
            problem=self.problem,
        )
        # It stays for a year, so the file is written only as often as readers need.
        gist = running, self.stage, self.run, self.is_settled, self.problem
        self._published = time.monotonic()
        if gist != self._gist or self._published > self._written + SILENCE / 3:
            self._gist, self._written = gist, self._published
            with suppress(HomeroomError):  # on a full disk it grows old, which readers take for a stopped coordinator
                write_json(self._kit.folder / STATUS, status)
        self._watch(status)
