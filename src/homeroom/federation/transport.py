"""How the driver reaches the rooms."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from homeroom.federation.public import Public
from homeroom.federation.releases import COMPUTATIONS, key
from homeroom.federation.rows import Rows
from homeroom.models.sums import Sums
from homeroom.privacy.gate import Clipper, Gate

_CHUNK = 8192  # rows in memory at once


class Transport(Protocol):
    def summed(self, release: str, public: Public) -> Sums:
        """The noisy sum over all rooms."""

    def apart(self, release: str, publics: Sequence[Public]) -> list[Sums]:
        """Each room's own noisy sum, at its own public state."""


def contribution(release: str, public: Public, rows: Mapping[str, Rows], clip: Clipper) -> Sums:
    """The sum over `rows` and over all public tasks, before noise. A task without rows gives zeros."""
    computation, total = COMPUTATIONS[release], dict[str, np.ndarray]()
    for task, model in public.models.items():
        chosen = rows[task]
        if computation.sampled and (rate := public.rate(task)) < 1:
            chosen = chosen.take(np.flatnonzero((chosen.dice(public.draw) < rate) | model.is_incident(chosen.features)))
        for first in range(0, max(len(chosen), 1), _CHUNK):
            sums = computation.contribute(public, task, chosen.take(slice(first, first + _CHUNK)), clip)
            for name, value in sums.items():
                total[key(task, name)] = total.get(key(task, name), 0) + value
    return total


class SideBySide:
    """All rooms in this process."""

    def __init__(self, rows: Mapping[str, Rows], gate: Gate) -> None:
        self._rows = rows
        self._gate = gate

    def summed(self, release: str, public: Public) -> Sums:
        return self._gate.summed(release, self._gate.plan.rooms, partial(contribution, release, public, self._rows))

    def apart(self, release: str, publics: Sequence[Public]) -> list[Sums]:
        rooms = zip(publics, self._by_room, strict=True)
        return self._gate.apart(release, [partial(contribution, release, public, rows) for public, rows in rooms])

    @cached_property
    def _by_room(self) -> list[dict[str, Rows]]:
        """Views of each room's rows, which lie in the order of the rooms."""
        return [
            {
                task: rows.take(slice(*np.searchsorted(rows.rooms, [room, room + 1])))
                for task, rows in self._rows.items()
            }
            for room in range(self._gate.plan.rooms)
        ]
