"""The one way out of a room: clip, charge, add noise."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from homeroom.models.sums import Sums
from homeroom.privacy.ledger import Ledger
from homeroom.privacy.noise import Generator, SecretGenerator
from homeroom.privacy.plan import Plan

_MARGIN = 1.0001  # covers the rounding of norms computed in 32 bits


class Clip(NamedTuple):
    """Turns the norms of rows' vectors into the weights that they are summed with. JAX can trace it.

    The shares of one unit's rows sum to at most 1, so with `bound` 1 no unit moves a sum by more than 1.
    """

    shares: Any  # (rows,)
    bound: float

    def __call__(self, norms: Any) -> Any:
        return self.shares / (norms * (_MARGIN / self.bound)).clip(1)

    def scaled(self, weights: np.ndarray) -> "Clip":
        """With each row's weight applied after clipping. None can raise a row above its share."""
        return Clip(self.shares * np.clip(weights, 0, 1), self.bound)


Clipper = Callable[[np.ndarray], Clip]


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
        self._spent = ledger.spent_by(run) if ledger else 0.0

    def summed(self, release: str, rooms: int, contribute: Callable[[Clipper], Sums]) -> Sums:
        """Release the sum over so many `rooms`. Their noises are drawn as one, which has the same distribution."""
        self._charge(release)
        deviation = self.plan.deviation(release) * math.sqrt(self.plan.variance_share(rooms))
        return self._noised(contribute(self._clip), deviation)

    def apart(self, release: str, contributions: list[Callable[[Clipper], Sums]]) -> list[Sums]:
        """Release each room's own sum, with all of the noise. It is charged once, as a unit counts in one room."""
        self._charge(release)
        return [self._noised(contribute(self._clip), self.plan.deviation(release)) for contribute in contributions]

    def _clip(self, shares: np.ndarray) -> Clip:
        # Without privacy the bound is only a guard against wild rows.
        return Clip(shares, 1.0 if self.plan.privacy else 4.0)

    def _charge(self, release: str) -> None:
        if not self.plan.privacy:
            return
        cost = self.plan.releases[release].cost
        if self._spent + cost > self.plan.budget * (1 + 1e-9):
            raise BudgetSpent
        if self._ledger:
            self._ledger.charge(self._run, release, cost, self._nonce)
        self._spent += cost

    def _noised(self, sums: Sums, deviation: float) -> Sums:
        if not deviation:
            return sums
        return {
            name: value + deviation * self._generator.standard_normal(value.size).reshape(value.shape)
            for name, value in sums.items()
        }
