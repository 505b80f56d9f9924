"""Consensus ADMM. The numbers in brackets are those of the formulas in docs/method.md."""

from dataclasses import dataclass, replace

import numpy as np

from homeroom.federation.graphs import incidence
from homeroom.federation.solver import CommonStep, Gradients, Iterate, LocalSteps


@dataclass(frozen=True)
class GraphAdmm:
    """Rooms exchange models with their neighbours. `u` holds a multiplier for each edge."""

    steps: LocalSteps
    edges: np.ndarray  # (edges, 2)
    penalty: float  # η

    def round(self, state: Iterate, gradients: Gradients) -> Iterate:
        signs = incidence(self.edges, self.steps.rooms)
        degrees = np.abs(signs).sum(axis=0)[:, None]
        x = self.steps.resume(state)
        u = signs.T @ np.broadcast_to(state.u, (len(signs), x.shape[1]))
        midpoints = np.abs(signs).T @ (np.abs(signs) @ x) / 2  # each room's Σ (x_j + x_i) / 2
        x = self.steps.descend(x, gradients, lambda x: u + 2 * self.penalty * (degrees * x - midpoints))  # (12)
        return Iterate(x.mean(axis=0), x, state.u + self.penalty * (signs @ x), rounds=state.rounds + 1)  # (13)

    def without(self, room: int, state: Iterate) -> tuple["GraphAdmm", Iterate]:
        """Go on without a room, whose edges' multipliers go with it. Its neighbours are joined in a chain."""
        gone = (self.edges == room).any(axis=1)
        neighbours = self.edges[gone].sum(axis=1) - room
        chain = np.column_stack([neighbours[:-1], neighbours[1:]])
        edges = np.vstack([self.edges[~gone], chain])
        u = np.vstack([state.u[~gone], np.zeros((len(chain), len(state.z)), state.u.dtype)])
        solver = replace(self, steps=replace(self.steps, rooms=self.steps.rooms - 1), edges=edges - (edges > room))
        return solver, replace(state, x=np.delete(state.x, room, axis=0), u=u)


@dataclass(frozen=True)
class StarAdmm:
    """Rooms exchange models with a coordinator. `u` holds a multiplier for each room."""

    steps: LocalSteps
    penalty: float  # ρ

    def round(self, state: Iterate, gradients: Gradients) -> Iterate:
        z = state.z
        x = self.steps.descend(self.steps.spread(z), gradients, lambda x: state.u + self.penalty * (x - z))  # (14)
        u = state.u + self.penalty * (x - z)  # (15)
        return Iterate((x + u / self.penalty).mean(axis=0), u=u, rounds=state.rounds + 1)  # (16)

    def without(self, room: int, state: Iterate) -> tuple["StarAdmm", Iterate]:
        solver = replace(self, steps=replace(self.steps, rooms=self.steps.rooms - 1))
        return solver, replace(state, u=np.delete(state.u, room, axis=0))


@dataclass(frozen=True)
class MeanAdmm:
    """`StarAdmm` with one local step, which needs only the sum of gradients. `u` is the mean multiplier.

    A local step s and a penalty ρ make a momentum of 1 − ρs and a common step of 1/ρ.
    """

    step: CommonStep

    def round(self, state: Iterate, gradients: Gradients) -> Iterate:
        gradient = gradients.mean(state.z)
        u = self.step.momentum * state.u - (1 - self.step.momentum) * gradient  # (17)
        return self.step.take(state, gradient, state.u - 2 * u, u)  # (18)
