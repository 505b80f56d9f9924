"""What every method of minimising the mean of the rooms' objectives f_j has in common."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np


class Gradients(Protocol):
    def mean(self, z: np.ndarray) -> np.ndarray:
        """(parameters,) the mean of ∇f_j at one common point."""

    def each(self, x: np.ndarray) -> np.ndarray:
        """(rooms, parameters) each ∇f_j at the room's own point."""


def _nothing() -> np.ndarray:
    return np.zeros((), dtype=np.float32)


@dataclass(frozen=True)
class Iterate:
    z: np.ndarray  # (parameters,) the common model
    x: np.ndarray = field(default_factory=_nothing)  # (rooms, parameters), where rooms keep their own
    u: np.ndarray = field(default_factory=_nothing)  # the multipliers, or the momentum
    squares: np.ndarray = field(default_factory=_nothing)  # the preconditioner's mean squared gradient
    rounds: int = 0

    def averaged(self, average: np.ndarray) -> np.ndarray:
        """Add this iterate to an average that favours the later ones. It cancels much of their noise, for free."""
        return average + (self.z - average) * 4 / (self.rounds + 3)


class Solver(Protocol):
    def round(self, state: Iterate, gradients: Gradients) -> Iterate: ...


@dataclass(frozen=True)
class LocalSteps:
    """K gradient steps in every room, on f_j plus a term whose gradient is `pull`."""

    rooms: int
    count: int
    size: float

    def spread(self, z: np.ndarray) -> np.ndarray:
        return np.broadcast_to(z, (self.rooms, z.shape[-1]))

    def resume(self, state: Iterate) -> np.ndarray:
        """The rooms' own points, which all begin at the common one."""
        return state.x if state.rounds else self.spread(state.z)

    def descend(
        self, x: np.ndarray, gradients: Gradients, pull: Callable[[np.ndarray], np.ndarray | float]
    ) -> np.ndarray:
        for _ in range(self.count):
            x = x - self.size * (gradients.each(x) + pull(x))
        return x


@dataclass(frozen=True)
class CommonStep:
    """The coordinator's step from a mean gradient, divided by its running size as in Adam unless `plain`."""

    size: float
    momentum: float
    decay: float = 0.0  # R, the weight decay
    plain: bool = False

    def take(self, state: Iterate, gradient: np.ndarray, direction: np.ndarray, u: np.ndarray) -> Iterate:
        rounds, squares = state.rounds + 1, 0.99 * state.squares + 0.01 * gradient**2
        if not self.plain:
            direction = direction / (1 - self.momentum**rounds) / (np.sqrt(squares / (1 - 0.99**rounds)) + 1e-8)
        return Iterate(state.z - self.size * (direction + self.decay * state.z), u=u, squares=squares, rounds=rounds)
