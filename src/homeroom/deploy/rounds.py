"""The driver's transport to real edges: masked sums, with a deadline, a quorum, and rounds that are redone."""

import secrets
import time
from collections.abc import Callable, Sequence

import numpy as np

from homeroom.campus.settings import PrivacySettings
from homeroom.deploy.kit import Charter
from homeroom.deploy.liveness import Liveness
from homeroom.deploy.messages import REFUSALS, Reply, Request, Terms, deployable
from homeroom.errors import HomeroomError
from homeroom.federation.public import Public
from homeroom.federation.rows import no_rows
from homeroom.federation.transport import contribution
from homeroom.models.vectors import Sums
from homeroom.privacy import masks
from homeroom.privacy.gate import BudgetSpent, Gate


class Rounds:
    """A room takes part once it has accepted the terms, which costs nothing. One that fails is offered them again
    after a pause that grows each time, so that a broken room cannot use up the others' budget."""

    def __init__(
        self, charter: Charter, terms: Terms, liveness: Liveness, deadline: float, say: Callable[[str], None]
    ) -> None:
        self._terms, self._liveness, self._deadline, self._say = terms, liveness, deadline, say
        self._recipe = deployable(terms.training, terms.privacy or PrivacySettings())
        self._gate = Gate(self._recipe.plan(charter.tasks.values(), len(terms.rooms)))  # only for the sums' shapes
        self._quorum = charter.fewest
        self._keys = {room: key for room, key in charter.rooms.items() if room in terms.rooms}
        self._empty = {name: no_rows(task) for name, task in charter.tasks.items()}
        self._accepted: dict[str, str] = {}  # the session in which each room did
        self._offers: dict[str, tuple[str, str, float]] = {}  # the last one's session and nonce, and when it may recur
        self._refused: dict[str, str] = {}  # likewise
        self._failures: dict[str, int] = {}
        self._started = False

    def summed(self, release: str, public: Public) -> Sums:
        like = self._zeros(release, public)
        while True:
            roster = self._roster()
            words = self._collect(roster, release, public, like)
            if len(words) == len(roster):
                return masks.from_words(sum(words.values(), np.uint64(0)), like)  # type: ignore[arg-type]
            self._say(f"Redoing a step without {', '.join(room for room in roster if room not in words)}.")

    def apart(self, release: str, publics: Sequence[Public]) -> list[Sums]:
        """At one common state. These sums have all of the noise and no masks, so a missing room spoils nothing."""
        like = self._zeros(release, publics[0])
        words = self._collect(self._roster(), release, publics[0], like)
        return [masks.from_words(words[room], like) if room in words else like for room in self._terms.rooms]

    def _zeros(self, release: str, public: Public) -> Sums:
        return self._gate.clipped(contribution(self._recipe, release, public, self._empty))

    def _collect(self, roster: dict[str, str], release: str, public: Public, like: Sums) -> dict[str, np.ndarray]:
        request = Request(self._terms, secrets.token_hex(16), roster, release, public)
        replies = self._liveness.ask(roster, request, self._deadline)
        shape = (sum(value.size for value in like.values()),)
        words = {
            room: reply.words
            for room, reply in replies.items()
            if reply.words is not None and (reply.words.shape, reply.words.dtype) == (shape, masks.WORD)
        }
        spent = [room for room, reply in replies.items() if reply.refusal == "spent"]
        if len(spent) > len(roster) - self._quorum:
            raise BudgetSpent
        for room in roster.keys() - words.keys():
            self._failures[room] = self._failures.get(room, 0) + 1
            self._offers[room] = self._accepted.pop(room), "", time.monotonic() + 4 ** self._failures[room]
            if room not in replies or not replies[room].refusal:
                self._liveness.notes[room] = "it gave no usable answer in time"
        for room in spent:
            del self._keys[room]
        return words

    def _roster(self) -> dict[str, str]:
        """The rooms that are ready. The first step waits for all that have not refused, later ones for a quorum."""
        liveness, end = self._liveness, time.monotonic() + self._deadline
        timeout = 0.0
        while True:
            while liveness.listen(timeout) and time.monotonic() < end:
                timeout = 0.0
            while liveness.verdicts:
                self._hear(*liveness.verdicts.popitem())
            sessions = {room: session for room, session in liveness.sessions().items() if room in self._keys}
            self._offer(sessions)
            ready = {room: self._keys[room] for room in sorted(sessions) if self._accepted.get(room) == sessions[room]}
            willing = len(self._keys) - sum(self._refused.get(room) == session for room, session in sessions.items())
            late, timeout = time.monotonic() > end or willing < self._quorum, 0.2
            if len(ready) >= max(self._quorum, 0 if late or self._started else willing):
                self._started = True
                return ready
            if late:
                missing = (
                    f"{room} ({liveness.notes.get(room, 'no answer') if room in sessions else 'not connected'})"
                    for room in self._keys
                    if room not in ready
                )
                raise HomeroomError(
                    f"Only {len(ready)} rooms can take part, and the quorum is {self._quorum}. Missing: "
                    f"{'; '.join(missing) or 'none'}. Mend that and start the coordinator again: the run will go on."
                )

    def _offer(self, sessions: dict[str, str]) -> None:
        due = [
            room
            for room, session in sessions.items()
            if self._accepted.get(room) != session
            and (
                room not in self._offers or self._offers[room][0] != session or self._offers[room][2] < time.monotonic()
            )
        ]
        if due:
            offer = Request(self._terms, secrets.token_hex(16), self._keys)
            self._liveness.send(due, offer)
            self._offers |= {room: (sessions[room], offer.nonce, time.monotonic() + self._deadline) for room in due}

    def _hear(self, room: str, reply: Reply) -> None:
        if room not in self._offers or reply.nonce != self._offers[room][1]:
            return
        if reply.refusal:
            self._refused[room] = self._offers[room][0]
            self._liveness.notes[room] = REFUSALS[reply.refusal]
            self._say(f"{room} refused: {REFUSALS[reply.refusal]}.")
        else:
            self._accepted[room] = self._offers[room][0]
            self._refused.pop(room, None)
            self._liveness.notes.pop(room, None)
            self._say(f"{room} has joined.")
