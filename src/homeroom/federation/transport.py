"""How the driver reaches the rooms."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from homeroom.cores import side_by_side
from homeroom.federation.public import Public
from homeroom.federation.releases import COMPUTATIONS, key, sampled
from homeroom.federation.rows import Rows
from homeroom.models.sums import Sums
from homeroom.privacy.gate import Clipper, Gate


class Transport(Protocol):
    def summed(self, release: str, public: Public) -> Sums:
        """The noisy sum over all rooms."""

    def apart(self, release: str, publics: Sequence[Public]) -> list[Sums]:
        """Each room's own noisy sum, at its own public state."""


def contribution(release: str, public: Public, rows: Mapping[str, Rows], clip: Clipper) -> Sums:
    """The sum over `rows` and over all public tasks, before noise. A task without rows gives zeros."""
    computation = COMPUTATIONS[release]

    def of_task(task: str) -> Sums:
        chosen = sampled(public, task, rows[task]) if computation.sampled else rows[task]
        firsts = range(0, max(len(chosen), 1), computation.chunk)
        chunks = (chosen.take(slice(first, first + computation.chunk)) for first in firsts)
        sums = _added(computation.contribute(public, task, chunk, clip) for chunk in chunks)
        return {key(task, name): value for name, value in sums.items()}

    return _added(side_by_side(of_task, list(public.models)))


def _added(parts: Iterable[Sums]) -> Sums:
    total = Sums()
    for part in parts:
        total |= {name: total[name] + value if name in total else value for name, value in part.items()}
    return total


class SideBySide:
    """All rooms in this process."""

    def __init__(self, rows: Mapping[str, Rows], gate: Gate) -> None:
        self.rows = rows
        self.gate = gate

    def summed(self, release: str, public: Public) -> Sums:
        return self.gate.summed(release, self.gate.plan.rooms, partial(contribution, release, public, self.rows))

    def apart(self, release: str, publics: Sequence[Public]) -> list[Sums]:
        rooms = zip(publics, self._by_room, strict=True)
        return self.gate.apart(release, [partial(contribution, release, public, rows) for public, rows in rooms])

    @cached_property
    def _by_room(self) -> list[dict[str, Rows]]:
        """Views of each room's rows, which lie in the order of the rooms."""
        return [
            {task: rows.take(slice(*np.searchsorted(rows.rooms, [room, room + 1]))) for task, rows in self.rows.items()}
            for room in range(self.gate.plan.rooms)
        ]
