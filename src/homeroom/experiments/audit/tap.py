"""Watching the gate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from homeroom.models.vectors import Sums
from homeroom.privacy.gate import Brought, Gate, Part
from homeroom.privacy.noise import Generator
from homeroom.privacy.plan import Plan


@dataclass(frozen=True)
class Passage:
    """One release. Each list has a sum for each room if they go apart, else the one total."""

    release: str
    apart: bool
    clean: list[Sums]
    sent: list[Sums]


class Tap(Gate):
    """A gate that keeps what it clipped and what it sent.

    Given another campus's passages to `replay`, it sends those, so that both campuses have one public state.
    """

    def __init__(self, plan: Plan, generator: Generator | None, replay: Sequence[Passage] = ()) -> None:
        super().__init__(plan, generator=generator)
        self._replay, self._clean = replay, list[Sums]()
        self.passages: list[Passage] = []

    def summed(self, release: str, rooms: int, contribution: Brought) -> Sums:
        return self._pass(release, False, [super().summed(release, rooms, contribution)])[0]

    def apart(self, release: str, contributions: Iterable[Part]) -> list[Sums]:
        return self._pass(release, True, super().apart(release, contributions))

    def clipped(self, contribution: Brought) -> Sums:
        self._clean.append(super().clipped(contribution))
        return self._clean[-1]

    def _pass(self, release: str, apart: bool, sent: list[Sums]) -> list[Sums]:
        if len(self.passages) < len(self._replay):
            other = self._replay[len(self.passages)].sent
            sent = other if shapes(other) == shapes(sent) else sent
        self.passages.append(Passage(release, apart, self._clean, sent))
        self._clean = []
        return sent


def shapes(sums: list[Sums]) -> list[dict[str, tuple[int, ...]]]:
    return [{name: value.shape for name, value in part.items()} for part in sums]
