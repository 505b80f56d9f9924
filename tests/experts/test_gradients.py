"""The one path to a gradient, and the steps that are taken with it."""

import subprocess
import sys

import campuses
import jax
import numpy as np
import optax
import polars as pl
import pytest

import homeroom
from homeroom.campus.settings import PrivacySettings, TrainingSettings
from homeroom.experts import recipe_for
from homeroom.experts.network.architecture import NETWORKS, Network, Shape
from homeroom.experts.network.gradients import row_gradients
from homeroom.experts.network.losses import Batch, losses
from homeroom.experts.network.sharing import server_step
from homeroom.federation.admm import MeanAdmm
from homeroom.federation.baselines import MeanFedAvg
from homeroom.federation.solver import Iterate
from homeroom.models import vectors

PAPER = NETWORKS["paper"]


def drawn(shape, rng, rows=40):
    parameters = {
        name: (one + rng.normal(0, 0.1, one.shape)).astype("f") for name, one in PAPER.start(shape, rng).items()
    }
    targets = rng.normal(0, 2, (rows, shape.outputs))
    for head in shape.split(targets)[shape.labels < 2 : 2]:
        head[:] = rng.dirichlet(np.ones(head.shape[1]), rows)
    supervised = rng.uniform(0.1, 2, rows) * (rng.random(rows) < 0.5) * (shape.labels > 0)
    return parameters, Batch(
        rng.normal(0, 0.2, (rows, shape.inputs)), targets, rng.random((rows, shape.columns)) < 0.9, supervised
    )


@pytest.mark.parametrize(
    "shape",
    [Shape(3, 0, 2, True), Shape(2, 32, 3, False)]
    + [Shape(3, 0, labels, denoises, hidden=0) for labels, denoises in ((1, False), (3, False), (2, True), (0, True))],
)
def test_fast_clipping_equals_clipping_each_rows_own_gradient(shape):
    parameters, batch = drawn(shape, np.random.default_rng(0))
    fast, formed = (
        row_gradients(one, shape, parameters, batch, 1.0) for one in (PAPER, Network(PAPER.start, PAPER.apply))
    )
    assert all(isinstance(part, vectors.Outer) for part in fast.values())
    bound = np.median(vectors.norms(formed))
    for name, expected in vectors.summed(formed, bound).items():
        np.testing.assert_allclose(vectors.summed(fast, bound)[name], expected, rtol=2e-3, atol=2e-3)


def test_the_gradient_is_the_slope_of_the_loss_that_numpy_gives():
    shape, rng = Shape(3, 0, 2, True), np.random.default_rng(0)
    parameters, batch = drawn(shape, rng)
    direction = {name: 1e-7 * rng.normal(size=one.shape) for name, one in parameters.items()}
    moved = {name: parameters[name] + direction[name] for name in parameters}
    before, after = (losses(shape, PAPER.apply(one, batch.x), batch).sum() for one in (parameters, moved))
    found = vectors.summed(row_gradients(PAPER, shape, parameters, batch, 1.0))
    assert sum(np.sum(found[name] * direction[name]) for name in found) == pytest.approx(after - before, rel=1e-3)


def test_a_matrix_that_is_called_dense_and_used_twice_is_refused():
    shape = Shape(3, 0, 1, False, hidden=0)
    twice = Network(PAPER.start, lambda layers, x: x @ layers["skip"] + x**2 @ layers["skip"], dense=("skip",))
    with pytest.raises(homeroom.HomeroomError, match="each dense matrix once"):
        row_gradients(twice, shape, *drawn(shape, np.random.default_rng(0)), 1.0)


class Bowl:
    def mean(self, z):
        return np.array([3e-2, 1e-3, 1e-2]) * (z - [1.0, -2.0, 0.5])


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("method", ["fedavgm", "p-admm"])
def test_the_servers_steps_are_optaxs(method, private):
    """FedAdam with weight decay, or under privacy SGD. ADMM's momentum looks ahead: 2 m_t − m_(t−1)."""
    step = server_step(
        recipe_for(TrainingSettings(method=method), PrivacySettings() if private else None),
        0.1 * (not private),
        not private,
    )
    solver, state, z = (MeanAdmm if method == "p-admm" else MeanFedAvg)(step), Iterate(np.zeros(3)), np.zeros(3)
    moments = optax.scale_by_adam(step.momentum, 0.99, 1e-8)
    with jax.enable_x64():
        kept = moments.init(z)
        for _ in range(20):
            last, (adam, kept) = kept.mu, moments.update(Bowl().mean(z), kept)
            ahead = 2 - last / kept.mu if method == "p-admm" else 1
            z = z - step.size * np.asarray(ahead * kept.mu if private else ahead * adam + 0.1 * z)
            state = solver.round(state, Bowl())
    assert np.abs(z).max() > 0.3
    np.testing.assert_allclose(state.z, z, rtol=1e-5)


def test_each_class_gets_its_share_of_rows_though_clipping_undoes_its_weight(tmp_path):
    rng = np.random.default_rng(0)

    def rows(count):
        x = rng.normal(size=(count, 2))
        return pl.DataFrame(x).with_columns(label=1 * (x[:, 0] + 1.5 * rng.normal(size=count) > 1.5))

    settings = {"tasks": {"t": {"kind": "classification", "label": "label", "classes": [0, 1]}}}
    campus = {room: {"t": rows(1000)} for room in "abcd"}
    run = homeroom.train(campus, tmp_path / "run", settings=settings, experts=["network"], generator=rng)
    test = rows(5000)
    said = homeroom.score_rows(run, "a", "t", test)["prediction"].cast(int).mean()
    # A fifth of the rows are of class 1. The likelier class would be that for 7% of them.
    assert said == pytest.approx(test["label"].mean(), abs=0.05)


def test_only_a_command_that_trains_hidden_layers_loads_jax(tmp_path):
    campuses.write(tmp_path / "campus")
    code = (
        "import sys, homeroom as h; h.train('campus', 'run'); h.score('run', 'campus'); h.refresh('run', 'campus');"
        "h.train({r: {'air': f'campus/{r}/air.csv'} for r in ('room-0', 'room-1', 'room-2')}, 'air');"
        "assert 'network' in h.Run('run').cell('room-0', 'pose').model.panel.shared and h.Run('air').manifest.together;"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
