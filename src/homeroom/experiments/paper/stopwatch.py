"""Timing each room by itself, although all run in one process."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from homeroom.experiments.paper.trial import Trial
from homeroom.federation.public import Public
from homeroom.federation.rows import gather_campus
from homeroom.federation.transport import SideBySide
from homeroom.models.vectors import Sums
from homeroom.privacy.gate import Gate


class Stopwatch:
    """A transport for trials without privacy. It counts processor time, which other programs hardly disturb."""

    def __init__(self, trial: Trial) -> None:
        rows = gather_campus(trial.campus.tables, None)
        self._rooms = {
            room: SideBySide(
                trial.recipe,
                {
                    range(index, index + 1): {
                        task: own.take(np.flatnonzero(own.rooms == index)) for task, own in rows.items()
                    }
                },
                Gate(trial.plan),
            )
            for index, room in enumerate(trial.campus.tables)
        }
        self.seconds = dict.fromkeys(self._rooms, 0.0)

    @contextmanager
    def timing(self, room: str) -> Iterator[None]:
        start = time.process_time()
        yield
        self.seconds[room] += time.process_time() - start

    def summed(self, release: str, public: Public) -> Sums:
        parts = self.apart(release, [public] * len(self._rooms))
        return {name: np.sum([part[name] for part in parts], axis=0) for name in parts[0]}

    def apart(self, release: str, publics: Sequence[Public]) -> list[Sums]:
        parts = []
        for (room, transport), public in zip(self._rooms.items(), publics, strict=True):
            with self.timing(room):
                parts.append(transport.summed(release, public))
        return parts
