"""Consensus ADMM. The numbers in brackets are those of the formulas in docs/method.md."""

from dataclasses import dataclass

import numpy as np

from homeroom.federation.graphs import incidence
from homeroom.federation.solver import Gradients, Iterate, LocalSteps, Pull, Rooms, ServerStep


@dataclass(frozen=True)
class GraphAdmm:
    """Rooms exchange models with their neighbours. `u` holds a multiplier for each edge."""

    steps: LocalSteps
    edges: np.ndarray  # (edges, 2)
    penalty: float  # η

    def round(self, state: Iterate, rooms: Rooms) -> Iterate:
        signs, x = incidence(self.edges, self.steps.rooms), self.steps.resume(state)
        ends, u = abs(signs), np.broadcast_to(state.u, (len(self.edges), x.shape[1]))
        neighbourly = self.penalty * (ends.T @ ends)  # η L₊, whose diagonal holds the degrees
        x = rooms.descend(
            x, self.steps, Pull(2 * neighbourly.diagonal()[:, None], signs.T @ u - neighbourly @ x)
        )  # (12)
        return Iterate(x.mean(axis=0), x, u + self.penalty * (signs @ x), rounds=state.rounds + 1)  # (13)


@dataclass(frozen=True)
class StarAdmm:
    """Rooms exchange models with a coordinator. `u` holds a multiplier for each room."""

    steps: LocalSteps
    penalty: float  # ρ

    def round(self, state: Iterate, rooms: Rooms) -> Iterate:
        z = state.z
        x = rooms.descend(self.steps.spread(z), self.steps, Pull(self.penalty, state.u - self.penalty * z))  # (14)
        u = state.u + self.penalty * (x - z)  # (15)
        return Iterate((x + u / self.penalty).mean(axis=0), u=u, rounds=state.rounds + 1)  # (16)


@dataclass(frozen=True)
class MeanAdmm:
    """`StarAdmm` with one local step, which needs only the sum of gradients. `u` is the mean multiplier.

    A local step s and a penalty ρ make a momentum of 1 − ρs and a common step of 1/ρ.
    """

    step: ServerStep

    def round(self, state: Iterate, gradients: Gradients) -> Iterate:
        gradient = gradients.mean(state.z)
        u = self.step.momentum * state.u - (1 - self.step.momentum) * gradient  # (17)
        return self.step.take(state, gradient, state.u - 2 * u, u)  # (18)
