"""The one way out of a room: clip, charge, add noise."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from homeroom.models.vectors import Sums, added
from homeroom.privacy.clipping import Source, clipped_sum
from homeroom.privacy.ledger import Ledger
from homeroom.privacy.noise import Generator, SecretGenerator
from homeroom.privacy.plan import Plan

_GUARD = 4.0  # the bound without privacy, where it only holds back wild rows


@dataclass(frozen=True)
class Contribution:
    """What rooms bring to one release: each task's rows, with their vectors and units."""

    sources: Mapping[str, Source]
    chunk: int = 1024  # rows at once


@dataclass(frozen=True)
class Unbounded:
    """Sums that one unit can move by any amount. The gate of a private plan refuses them."""

    sums: Sums


Part = Contribution | Unbounded
Brought = Part | Iterable[Part]  # no unit may have rows in two parts


class BudgetSpent(Exception):
    """The run has made all the releases that it may. This happens early when one was lost to a crash."""


class Gate:
    """Guards the rooms of one process. Passing a `generator` of one's own voids the guarantee."""

    def __init__(
        self,
        plan: Plan,
        ledger: Ledger | None = None,
        run: str = "",
        generator: Generator | None = None,
        nonce: str | None = None,
    ):
        self.plan = plan
        self._ledger = ledger
        self._run = run
        self._nonce = nonce
        self._generator = generator or SecretGenerator()
        self.spent = ledger.spent_by(run) if ledger else 0.0  # as a cost

    def summed(self, release: str, rooms: int, contribution: Brought) -> Sums:
        """Release the sum over so many `rooms`. Their noises are drawn as one, which has the same distribution."""
        self._charge(release)
        deviation = self.plan.deviation(release) * math.sqrt(self.plan.variance_share(rooms))
        return self._noised(self.clipped(contribution), deviation)

    def apart(self, release: str, contributions: Iterable[Part]) -> list[Sums]:
        """Release each room's own sum, with all of the noise. It is charged once, as a unit counts in one room."""
        self._charge(release)
        return [self._noised(self.clipped(one), self.plan.deviation(release)) for one in contributions]

    def clipped(self, contribution: Brought) -> Sums:
        """The sums before noise, which must not leave the room. Under privacy no unit moves them by more than 1."""
        return added(map(self._clipped, [contribution] if isinstance(contribution, Part) else contribution))

    def _clipped(self, contribution: Part) -> Sums:
        if isinstance(contribution, Contribution):
            return clipped_sum(contribution.sources, 1.0 if self.plan.privacy else _GUARD, contribution.chunk)
        if self.plan.privacy:
            raise TypeError("a private plan cannot release sums that are not clipped")
        return contribution.sums

    def _charge(self, release: str) -> None:
        if not self.plan.privacy:
            return
        cost = self.plan.releases[release].cost
        if self.spent + cost > self.plan.budget * (1 + 1e-9):
            raise BudgetSpent
        if self._ledger:
            self._ledger.charge(self._run, release, cost, self._nonce)
        self.spent += cost

    def _noised(self, sums: Sums, deviation: float) -> Sums:
        if not deviation:
            return sums
        return {
            name: value + deviation * self._generator.standard_normal(value.size).reshape(value.shape)
            for name, value in sums.items()
        }
