"""The coordinator's view of the rooms: who is there, and who has answered."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import UTC, datetime

from homeroom.deploy.kit import Kit, write_json
from homeroom.deploy.messages import REFUSALS, Link, Post, Reply, Request
from homeroom.deploy.status import SILENCE, STATUS, RoomStatus, Status
from homeroom.runs import archive
from homeroom.runs.manifest import FORMAT


class Attendance:
    """`watch` is given the status about once a second."""

    def __init__(self, kit: Kit, link: Link, watch: Callable[[Status], None]) -> None:
        self._kit, self._link, self._watch = kit, link, watch
        self._post = Post(kit, link)
        self._heard: dict[str, tuple[float, Reply]] = {}
        self._published = 0.0
        self.verdicts: dict[str, Reply] = {}  # each room's last reply that had a nonce and no words
        self.stage = "Waiting for the rooms"
        self.notes: dict[str, str] = {}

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
        received = self._post.receive(Reply, timeout)
        heard = self._note(*received[:2]) if received else None
        if time.monotonic() > self._published + 1:
            self.publish()
        return heard

    def _note(self, room: str, reply: Reply) -> tuple[str, Reply]:
        if reply.nonce and reply.format != FORMAT:  # it may be too old to refuse by itself
            reply = replace(reply, refusal="release", words=None)
        self._heard[room] = time.monotonic(), reply
        if reply.nonce and reply.words is None:
            self.verdicts[room] = reply
        return room, reply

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
        present, rooms = self.sessions(), {}
        for room in self._kit.card.charter.rooms:
            budget = {"epsilon": heard[1].epsilon, "cap": heard[1].cap} if (heard := self._heard.get(room)) else {}
            rooms[room] = RoomStatus(connected=room in present, note=self.notes.get(room, ""), **budget)
        status = Status(
            time=datetime.now(UTC), expires=self._kit.card.expires, running=running, stage=self.stage, rooms=rooms
        )
        write_json(self._kit.folder / STATUS, status)
        self._published = time.monotonic()
        self._watch(status)
