"""Every solver on least squares, where the optimum has a closed form."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from homeroom.federation import graphs
from homeroom.federation.admm import GraphAdmm, MeanAdmm, StarAdmm
from homeroom.federation.baselines import Coupled, FedAvg, MeanFedAvg, Pulled
from homeroom.federation.solver import Iterate, LocalSteps, ServerStep

ROOMS, SIZE = 6, 3
TOPOLOGIES = ["star", "tree", "ring", "mesh"]


class Quadratics:
    """f_j(x) = x'H_j x / 2 − b_j'x."""

    def __init__(self, hessians, linear):
        self.hessians, self.linear = hessians, linear

    def descend(self, x, steps, pull):
        for _ in range(steps.count):
            x = x - steps.size * (
                np.einsum("jab,jb->ja", self.hessians, x) - self.linear + pull.slope * x + pull.offset
            )
        return x

    def mean(self, z):
        return self.hessians.mean(axis=0) @ z - self.linear.mean(axis=0)

    @property
    def optimum(self):
        return np.linalg.solve(self.hessians.sum(axis=0), self.linear.sum(axis=0))


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(ROOMS, 12, SIZE)) * rng.uniform(0.5, 1.3, (ROOMS, 1, SIZE))
    return Quadratics(rows.mT @ rows / 12, rng.normal(size=(ROOMS, SIZE)))


def solve(solver, gradients, rounds, state=None):
    state = state or Iterate(np.zeros(SIZE))
    for _ in range(rounds):
        state = solver.round(state, gradients)
    return state


def admm(topology):
    steps = LocalSteps(ROOMS, 5, 0.1)
    return StarAdmm(steps, 1.0) if topology == "coordinator" else GraphAdmm(steps, graphs.edges(topology, ROOMS), 0.3)


def without(room, solver, state):
    """The room's multipliers go with it, and on a graph its neighbours are joined in a chain."""
    solver = replace(solver, steps=replace(solver.steps, rooms=ROOMS - 1))
    if isinstance(solver, StarAdmm):
        return solver, replace(state, u=np.delete(state.u, room, axis=0))
    gone = (solver.edges == room).any(axis=1)
    neighbours = solver.edges[gone].sum(axis=1) - room
    chain = np.column_stack([neighbours[:-1], neighbours[1:]])
    edges, u = np.vstack([solver.edges[~gone], chain]), np.vstack([state.u[~gone], np.zeros((len(chain), SIZE))])
    return replace(solver, edges=edges - (edges > room)), replace(state, x=np.delete(state.x, room, axis=0), u=u)


@pytest.mark.parametrize("topology", [*TOPOLOGIES, "coordinator"])
@pytest.mark.parametrize("leaver", [0, 1, 5])
def test_admm_reaches_the_pooled_optimum_also_after_a_room_leaves(problem, topology, leaver):
    state = solve(admm(topology), problem, 400)
    np.testing.assert_allclose(state.z, problem.optimum, atol=1e-5)

    rest = Quadratics(np.delete(problem.hessians, leaver, 0), np.delete(problem.linear, leaver, 0))
    solver, state = without(leaver, admm(topology), state)
    assert np.abs(state.z - rest.optimum).max() > 0.01
    state = solve(solver, rest, 500, state)
    np.testing.assert_allclose(state.z, rest.optimum, atol=1e-5)
    if topology != "coordinator":
        np.testing.assert_allclose(state.x, np.tile(rest.optimum, (ROOMS - 1, 1)), atol=1e-5)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_formulas_10_and_11_give_the_iterates_of_12_and_13(topology):
    rng, eta, edges = np.random.default_rng(1), 0.3, graphs.edges(topology, ROOMS)
    h, b = rng.uniform(0.5, 2, ROOMS), rng.normal(size=ROOMS)
    arcs, eye = np.vstack([edges, edges[:, ::-1]]), np.eye(ROOMS)
    a, big_b = np.vstack([eye[arcs[:, 0]], eye[arcs[:, 1]]]), -np.vstack([np.eye(len(arcs))] * 2)
    adjacent = eye[arcs[:, 0]].T @ eye[arcs[:, 1]]
    degree = np.diag(adjacent.sum(axis=1))

    p, lam = np.zeros(len(arcs)), np.zeros(2 * len(arcs))
    x11, u = np.zeros(ROOMS), np.zeros(ROOMS)
    solver, state = GraphAdmm(LocalSteps(ROOMS, 300, 0.15), edges, eta), Iterate(np.zeros(1))
    for _ in range(8):
        x10 = np.linalg.solve(np.diag(h) + eta * a.T @ a, b - a.T @ (lam + eta * big_b @ p))
        p = np.linalg.solve(eta * big_b.T @ big_b, -big_b.T @ (lam + eta * a @ x10))
        lam = lam + eta * (a @ x10 + big_b @ p)
        x11 = np.linalg.solve(np.diag(h) + 2 * eta * degree, b - u + eta * (degree + adjacent) @ x11)
        u = u + eta * (degree - adjacent) @ x11
        state = solver.round(state, Quadratics(h[:, None, None], b[:, None]))
        np.testing.assert_allclose(x10, x11, atol=1e-10)
        np.testing.assert_allclose(state.x[:, 0], x11, atol=1e-6)


def test_the_mean_multiplier_is_enough_for_one_local_step(problem):
    step, penalty = 0.1, 2.0
    full = solve(StarAdmm(LocalSteps(ROOMS, 1, step), penalty), problem, 7)
    mean = solve(MeanAdmm(ServerStep(1 / penalty, 1 - penalty * step, adaptive=False)), problem, 7)
    np.testing.assert_allclose(mean.z, full.z, atol=1e-9)
    np.testing.assert_allclose(mean.u, full.u.mean(axis=0), atol=1e-9)


@pytest.mark.parametrize("momentum", [0.0, 0.7])
def test_fedavg_stops_where_the_closed_form_says_which_is_off_the_optimum(problem, momentum):
    # K steps move x a share 1 − (1 − sH_j)^K of the way to room j's own optimum.
    moves = np.eye(SIZE) - np.linalg.matrix_power(np.eye(SIZE) - 0.1 * problem.hessians, 10)
    own = np.linalg.solve(problem.hessians, problem.linear[:, :, None])
    fixed = np.linalg.solve(moves.sum(axis=0), (moves @ own).sum(axis=0))[:, 0]
    np.testing.assert_allclose(solve(FedAvg(LocalSteps(ROOMS, 10, 0.1), momentum), problem, 200).z, fixed, atol=1e-8)
    assert np.abs(fixed - problem.optimum).max() > 0.01


def test_fedavgm_is_the_heavy_ball(problem):
    before = z = np.zeros(SIZE)
    for _ in range(6):
        before, z = z, z - 0.1 * problem.mean(z) + 0.7 * (z - before)
    np.testing.assert_allclose(solve(FedAvg(LocalSteps(ROOMS, 1, 0.1), 0.7), problem, 6).z, z)
    np.testing.assert_allclose(solve(MeanFedAvg(ServerStep(0.1 / 0.3, 0.7, adaptive=False)), problem, 6).z, z)


def test_filtering_leaves_out_an_update_that_points_backward():
    gradients = Quadratics(np.zeros((3, 1, 1)), np.array([[2.0], [4.0], [-3.0]]))
    state = solve(FedAvg(LocalSteps(3, 1, 1.0), filtering=True), gradients, 2, Iterate(np.zeros(1)))
    assert state.z[0] == pytest.approx((2 + 4 - 3) / 3 + (2 + 4) / 2)


def test_tmc_solves_the_coupled_system(problem):
    coupling = 0.5 * np.kron(np.eye(ROOMS) - 1 / ROOMS, np.eye(SIZE))
    blocks = np.einsum("jk,jab->jakb", np.eye(ROOMS), problem.hessians).reshape(coupling.shape)
    exact = np.linalg.solve(blocks + coupling, problem.linear.ravel())
    np.testing.assert_allclose(solve(Coupled(LocalSteps(ROOMS, 5, 0.1), 0.5), problem, 300).x.ravel(), exact, atol=1e-7)


def test_dittos_personal_model_solves_the_pulled_problem(problem):
    room, anchor = Quadratics(problem.hessians[:1], problem.linear[:1]), problem.optimum
    exact = np.linalg.solve(room.hessians[0] + 0.5 * np.eye(SIZE), room.linear[0] + 0.5 * anchor)
    state = solve(MeanFedAvg(ServerStep(0.2, 0.5, adaptive=False)), Pulled(room, anchor, 0.5), 300)
    np.testing.assert_allclose(state.z, exact, atol=1e-8)


@given(st.sampled_from(TOPOLOGIES), st.integers(1, 70))
def test_every_graph_is_connected_and_has_no_loops(topology, rooms):
    edges, adjacent = graphs.edges(topology, rooms), np.zeros((rooms, rooms))
    adjacent[edges[:, 0], edges[:, 1]] = 1
    assert connected_components(adjacent, directed=False)[0] == 1
    assert np.all(edges[:, 0] < edges[:, 1])
    assert adjacent.sum() == len(edges)
