"""The compiled local steps, beside the same steps taken a room and a row at a time."""

import subprocess
import sys
from collections import deque
from dataclasses import replace
from types import SimpleNamespace

import campuses
import jax
import numpy as np
import pytest

from homeroom.campus.loading import find_settings, load_campus
from homeroom.campus.settings import PrivacySettings
from homeroom.federation.driver import drive
from homeroom.federation.engine import Engine, Lesson, stored
from homeroom.federation.objective import Objective
from homeroom.federation.recipe import Recipe
from homeroom.federation.rows import gather_campus
from homeroom.federation.solver import LocalSteps, Pull
from homeroom.federation.transport import SideBySide
from homeroom.models.gradient import SCALE
from homeroom.privacy.gate import BudgetSpent, Gate
from homeroom.privacy.ledger import Ledger
from homeroom.privacy.plan import make_plan

NO_NOISE = SimpleNamespace(standard_normal=np.zeros)
SHAPE = (3, 200)


def regression(layers, _, rows):
    return [rows[0]], [rows[0] @ layers[0] - rows[1]]


def gate(private, steps, rooms, **options):
    plan = make_plan(PrivacySettings() if private else None, {"gradient": (steps, 1.0)}, rooms, one_point=False)
    return Gate(plan, **options)


def engine(sizes, gate, backward=regression, before=lambda: None):
    """Least squares on rooms of these sizes, each of whose steps takes all of its rows; and each room's rows."""
    rng, ends = np.random.default_rng(0), np.cumsum(sizes)
    wildness = rng.choice([0.02, 3], (ends[-1], 1))
    rows = rng.normal(size=(ends[-1], SHAPE[0])), wildness * rng.normal(size=(ends[-1], SHAPE[1]))
    shares, spans = rng.uniform(0.2, 1, ends[-1]), np.column_stack([ends - sizes, ends])[:, None]

    def lessons(steps, clip):
        before()
        return stored([Lesson(backward, (0,), np.ones(1), (), rows, clip(shares), spans.repeat(len(steps), axis=1))])

    by_room = zip(*(np.split(array, ends[:-1]) for array in (*rows, shares)), strict=True)
    return Engine((SHAPE,), np.array([0.01]), lessons, gate), by_room


@pytest.mark.parametrize(("private", "bound"), [(False, 4), (True, 1)])
def test_each_room_takes_clipped_steps_on_its_own_rows_whatever_their_number(private, bound):
    sizes, steps, rng = [1, 0, 63, 64, 65, 200, *[2] * 30, 7], LocalSteps(37, 18, 0.5), np.random.default_rng(1)
    x, pull = rng.normal(0, 0.02, (37, 600)), Pull(rng.random((37, 1)), rng.normal(0, 0.01, (37, 600)))
    compiled, rooms = engine(sizes, gate(private, 18, 37, generator=NO_NOISE))
    found = compiled.descend(x, steps, pull)
    for room, (inputs, targets, shares) in enumerate(rooms):
        for _ in range(steps.count):
            each = np.einsum("ri,ro->rio", inputs, inputs @ x[room].reshape(SHAPE) - targets).reshape(-1, 600) / SCALE
            total = (shares / np.maximum(np.linalg.norm(each, axis=1) / bound, 1)) @ each
            x[room] -= steps.size * (0.01 * total + pull.slope[room] * x[room] + pull.offset[room])
    np.testing.assert_allclose(found, x, atol=2e-5)


def test_every_private_step_is_charged_before_it_is_computed_and_gets_all_of_the_noise(tmp_path):
    ledger, charged = Ledger(tmp_path / "ledger"), []
    guard = gate(True, 6, 37, ledger=ledger, run="run")
    compiled, _ = engine([0] * 37, guard, before=lambda: charged.append(len(Ledger(ledger.path).entries)))
    x = compiled.descend(np.zeros((37, 600)), LocalSteps(37, 4, 1.0), Pull())
    assert x.std() == pytest.approx(0.01 * guard.plan.deviation("gradient") * 4**0.5, rel=0.04)
    assert np.abs(np.corrcoef(x) - np.eye(37)).max() < 0.3
    with pytest.raises(BudgetSpent):
        compiled.descend(x, LocalSteps(37, 4, 1.0), Pull())
    assert charged == [1, 2, 3, 4, 5, 6]


def test_one_compilation_at_the_highest_precision_serves_all_rooms_sizes_and_rounds():
    traced = []

    def watched(layers, constants, rows):
        traced.append(str(jax.make_jaxpr(regression)(layers, constants, rows)))
        return regression(layers, constants, rows)

    for sizes in ([1] * 1024, [600, *[0] * 1000, *range(30)], [1] * 1500):
        compiled, _ = engine(sizes, gate(False, 1, len(sizes)), watched)
        x = np.zeros((len(sizes), 600))
        for _ in range(2):
            x = compiled.descend(x, LocalSteps(len(sizes), 2, 0.1), Pull(0.1, x))
    assert len(traced) == 1
    assert "HIGHEST" in traced[0]


@pytest.mark.parametrize(("method", "private"), [("p-admm", False), ("p-admm", True), ("tmc", False)])
def test_the_network_takes_the_steps_that_each_rooms_own_release_would_give(method, private):
    frames = campuses.frames(rooms=3, rows=150, tasks=("pose", "link"))
    frames["room-1"] = {"link": frames["room-1"]["link"][:20]}
    training = {"method": method, "local_steps": 2, "rounds": 2, "experts": ["network"]}
    settings = find_settings({}, campuses.settings("pose", "link", training=training, privacy={"epsilon": 100}))
    campus, recipe = load_campus(frames, settings), Recipe(settings.training, settings.privacy if private else None)
    tasks, rows = campus.schema.tasks.values(), gather_campus(campus.tables, None)
    plan = recipe.plan(tasks, 3)

    def transport():
        return SideBySide(rows, Gate(plan, generator=NO_NOISE))

    steps = drive(recipe, tasks, plan, transport())
    public = replace(deque(steps, 1)[0].public, sample=200)
    assert len(public.models) == 2

    start = Objective(public, None).vector()
    start = start + np.random.default_rng(0).normal(0, 0.05, (3, len(start))).astype(np.float32)
    found = Objective(public, transport()).descend(start, LocalSteps(3, 2, 0.5), Pull())
    for room, x in enumerate(start):
        own = SideBySide({task: part.take(part.rooms == room) for task, part in rows.items()}, transport().gate)
        objective = Objective(public, own)
        for _ in range(2):
            x = x - 0.5 * 3 * objective.mean(x)
        assert np.abs(x - start[room]).max() > 1e-3
        np.testing.assert_allclose(found[room], x, atol=1e-5)


def test_the_default_method_does_without_jax(tmp_path):
    script = "import sys, homeroom; homeroom.train(*sys.argv[1:], rounds=2, epsilon=8); print('jax' in sys.modules)"
    command = [sys.executable, "-c", script, campuses.write(tmp_path / "campus", rooms=3), tmp_path / "run"]
    assert subprocess.check_output(command, text=True) == "False\n"
