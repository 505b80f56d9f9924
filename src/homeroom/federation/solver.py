"""What every method of minimising the mean of the rooms' objectives f_j has in common."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Pull:
    """The gradient `slope · x + offset` of what a method adds to each room's objective."""

    slope: np.ndarray | float = 0.0  # or (rooms, 1)
    offset: np.ndarray | float = 0.0  # or (parameters,), or (rooms, parameters)


class Gradients(Protocol):
    def mean(self, z: np.ndarray) -> np.ndarray:
        """(parameters,) the mean of ∇f_j at one common point."""


class Rooms(Protocol):
    def descend(self, x: np.ndarray, steps: LocalSteps, pull: Pull) -> np.ndarray:
        """(rooms, parameters) where each room's steps along −(∇f_j + pull) lead from its own point."""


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


class Problem(Gradients, Rooms, Protocol):
    """What any solver may ask for."""


class Solver(Protocol):
    def round(self, state: Iterate, problem: Problem, /) -> Iterate: ...


@dataclass(frozen=True)
class LocalSteps:
    """K gradient steps in every room."""

    rooms: int
    count: int
    size: float

    def spread(self, z: np.ndarray) -> np.ndarray:
        return np.broadcast_to(z, (self.rooms, z.shape[-1]))

    def resume(self, state: Iterate) -> np.ndarray:
        """The rooms' own points, which all begin at the common one."""
        return state.x if state.rounds else self.spread(state.z)


@dataclass(frozen=True)
class ServerStep:
    """The coordinator's step from a mean gradient: FedAdam's where `adaptive`, else that of SGD with momentum."""

    size: np.ndarray | float  # one, or one for each parameter
    momentum: float
    decay: np.ndarray | float = 0.0  # R, the weight decay
    adaptive: np.ndarray | bool = True

    def take(self, state: Iterate, gradient: np.ndarray, direction: np.ndarray, u: np.ndarray) -> Iterate:
        rounds, squares = state.rounds + 1, 0.99 * state.squares + 0.01 * gradient**2
        scaled = direction / (1 - self.momentum**rounds) / (np.sqrt(squares / (1 - 0.99**rounds)) + 1e-8)
        direction = np.where(self.adaptive, scaled, direction)
        return Iterate(state.z - self.size * (direction + self.decay * state.z), u=u, squares=squares, rounds=rounds)
