"""Recovering a row from one room's update, by a coordinator that knows the room's other rows.

What is left of the update is one row's gradient. In the first layer that is the outer product of the row's inputs and
an error, so its first singular vector gives the inputs, and those give the readings.
"""

import os
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from homeroom.campus.table import Table
from homeroom.experiments.audit.canaries import odd_rows
from homeroom.federation.public import Public
from homeroom.federation.releases import key
from homeroom.federation.rows import gather
from homeroom.federation.transport import contribution
from homeroom.models import encoding
from homeroom.models.sums import Sums
from homeroom.models.task_model import TaskModel
from homeroom.privacy import masks
from homeroom.privacy.gate import Clip, Clipper, Gate
from homeroom.privacy.noise import Generator
from homeroom.privacy.plan import Plan
from homeroom.scoring.expert import thinned

TARGETS = 12
_ROWS = 512  # in the update, with the targets
CLOSE = 0.1  # a reading is recovered if it is this near, in standardised units


@dataclass(frozen=True)
class Reconstruction:
    task: str
    truth: np.ndarray  # (TARGETS, columns) the planted rows' readings, standardised
    seen: dict[str, np.ndarray]  # the same as recovered from each view, and as guessed from none

    @property
    def recovered(self) -> dict[str, float]:
        return {view: float(np.mean(np.abs(found - self.truth) < CLOSE)) for view, found in self.seen.items()}


def reconstruct(
    public: Public, room: Table, plan: Plan, generator: Generator | None, rng: np.random.Generator
) -> Reconstruction:
    """Plant rows in the `room`, send one update at the `public` state, and attack each of them in turn."""
    name, model = room.task.name, public.models[room.task.name]
    public = replace(public, models={name: model}, tasks=replace(public.tasks, ratios=np.ones(1)), sample=2**62)
    targets = odd_rows(room, TARGETS, rng)
    table = targets.followed_by(thinned(room, _ROWS - TARGETS))
    rows = gather({0: table}, {0: np.ones(len(table))})  # as for a private release, which spares no row
    clips: dict[str, Clip] = {}

    def update(view: str, clip: Clipper) -> Sums:
        clips[view] = clip(rows.shares)
        return contribution("gradient", public, {name: rows}, clip)

    views = {
        "plain": Gate(replace(plan, privacy=None)).summed("gradient", 1, partial(update, "plain")),
        "noised": Gate(plan, generator=generator).summed("gradient", 1, partial(update, "noised")),
    }
    if plan.shared_noise:
        views["masked"], clips["masked"] = _masked(views["noised"], plan.rooms), clips["noised"]
    seen = {}
    for view, sent in views.items():
        found = []
        for target in range(TARGETS):
            known = {name: rows.take(np.arange(len(rows)) != target)}
            rest = contribution("gradient", public, known, partial(Clip, bound=clips[view].bound))
            found.append(
                _readings(model, np.hstack([sent[key(name, n)] - rest[key(name, n)] for n in ("adapter", "skip")]))
            )
        seen[view] = np.array(found)
    truth = model.encoding.standardise(targets.numbers)
    # The best that the attacker could say of such a row without any update.
    seen["guessed"] = np.broadcast_to(
        np.median(model.encoding.standardise(odd_rows(room, 200, rng).numbers), axis=0), truth.shape
    )
    varying = np.ptp(truth, axis=0) > 10 * CLOSE
    return Reconstruction(name, truth[:, varying], {view: found[:, varying] for view, found in seen.items()})


def _masked(sums: Sums, rooms: int) -> Sums:
    own, *others = (masks.Keyring(os.urandom(32)) for _ in range(rooms))
    return masks.from_words(own.masked(masks.to_words(sums), [other.public for other in others], b"audit"), sums)


def _readings(model: TaskModel, gradient: np.ndarray) -> np.ndarray:
    """(columns,) the standardised values whose encoding is nearest to the inputs that made `gradient`."""
    knots, columns = model.encoding.knots, model.shape.columns
    inputs = np.linalg.svd(gradient, full_matrices=False)[0][:, 0]
    grid = np.linspace(knots[:, 0] - 1, knots[:, -1] + 1, 500)
    tried = model.inputs(grid, np.zeros((len(grid), model.shape.slots), np.float32))
    inputs = inputs * tried[0, -1] / (inputs[-1] or 1)  # the last input is a constant, which gives the scale
    errors, pieces = (tried - inputs) ** 2, columns * encoding.PIECES
    by_column = errors[:, :pieces].reshape(len(grid), columns, -1).sum(axis=2) + errors[:, pieces : pieces + columns]
    return grid[by_column.argmin(axis=0), np.arange(columns)]
