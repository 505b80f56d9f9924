"""The methods that ADMM is compared with."""

from dataclasses import dataclass

import numpy as np

from homeroom.federation.solver import Gradients, Iterate, LocalSteps, Pull, Rooms, ServerStep


@dataclass(frozen=True)
class FedAvg:
    """Average the rooms' updates. With `momentum` this is FedAvgM.

    With `filtering`, an update that points against the last common one is left out, unless all do.
    """

    steps: LocalSteps
    momentum: float = 0.0
    filtering: bool = False

    def round(self, state: Iterate, rooms: Rooms) -> Iterate:
        updates = rooms.descend(self.steps.spread(state.z), self.steps, Pull()) - state.z
        if self.filtering and (agreeing := np.sum(updates * state.u, axis=1) > 0).any():
            updates = updates[agreeing]
        u = self.momentum * state.u + updates.mean(axis=0)
        return Iterate(state.z + u, u=u, rounds=state.rounds + 1)


@dataclass(frozen=True)
class MeanFedAvg:
    """`FedAvg` with one local step, which needs only the sum of gradients."""

    step: ServerStep

    def round(self, state: Iterate, gradients: Gradients) -> Iterate:
        gradient = gradients.mean(state.z)
        u = self.step.momentum * state.u + (1 - self.step.momentum) * gradient
        return self.step.take(state, gradient, u, u)


@dataclass(frozen=True)
class Coupled:
    """TMC: each room keeps its own model, and all minimise Σ f_j(x_j) + (pull / 2) Σ ‖x_j − mean x‖²."""

    steps: LocalSteps
    pull: float

    def round(self, state: Iterate, rooms: Rooms) -> Iterate:
        x = rooms.descend(self.steps.resume(state), self.steps, Pull(self.pull, -self.pull * state.z))
        return Iterate(x.mean(axis=0), x, rounds=state.rounds + 1)


@dataclass(frozen=True)
class Pulled:
    """Ditto's personal objective: the gradients of f plus (pull / 2) ‖x − anchor‖²."""

    gradients: Gradients
    anchor: np.ndarray
    pull: float

    def mean(self, z: np.ndarray) -> np.ndarray:
        return self.gradients.mean(z) + self.pull * (z - self.anchor)
