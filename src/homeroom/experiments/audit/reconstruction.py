"""Recovering a row from one room's update, by a coordinator that knows the room's other rows.

What is left of the update is one row's gradient. In the first layer that is the outer product of the row's inputs and
an error, so its first singular vector gives the inputs, and those give the readings.
"""

import os
from dataclasses import dataclass, replace

import numpy as np

from homeroom.campus.table import Table
from homeroom.experiments.audit.canaries import odd_rows
from homeroom.experts import recipe_for
from homeroom.experts.network.objective import EXPERT, GRADIENT
from homeroom.federation.driver import begin
from homeroom.federation.public import Public, SharedModel
from homeroom.federation.recipe import Recipe
from homeroom.federation.rows import gather
from homeroom.federation.transport import contribution
from homeroom.models import encoding
from homeroom.models.vectors import Sums
from homeroom.privacy import masks
from homeroom.privacy.gate import Gate
from homeroom.privacy.noise import Generator
from homeroom.scoring.judges import thinned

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
    public: Public, room: Table, recipe: Recipe, rooms: int, generator: Generator | None, rng: np.random.Generator
) -> Reconstruction:
    """Plant rows in the `room`, send one update of the `public` network, and attack each of them in turn.

    The noise is what the `recipe` would add among so many `rooms` if it gave the network the whole budget.
    """
    name, model = room.task.name, public.models[room.task.name]
    recipe = recipe_for(recipe.training.model_copy(update={"experts": (EXPERT,)}), recipe.privacy)
    plan, targets = recipe.plan([room.task], rooms), odd_rows(room, TARGETS, rng)
    table = targets.followed_by(thinned(room, _ROWS - TARGETS))
    # Every row is sent, each as a unit of its own.
    counted = replace(model.encoder, bins=replace(model.encoder.bins, count=len(table)))
    public = begin({name: replace(model, encoder=counted)}, rooms).public
    rows = gather({0: table}, {0: np.arange(len(table))})
    gates = {"plain": Gate(replace(plan, privacy=None)), "noised": Gate(plan, generator=generator)}
    update = contribution(recipe, GRADIENT, public, {name: rows})
    views = {view: gate.summed(GRADIENT, 1, update) for view, gate in gates.items()}
    if plan.shared_noise:
        views["masked"], gates["masked"] = _masked(views["noised"], plan.rooms), gates["noised"]
    first = [
        key for key, part in views["plain"].items() if part.shape[:-1] == (model.states[EXPERT].shape(counted).inputs,)
    ]
    seen = {}
    for view, sent in views.items() if first else ():
        known = ({name: rows.take(np.arange(len(rows)) != target)} for target in range(TARGETS))
        rests = (gates[view].clipped(contribution(recipe, GRADIENT, public, others)) for others in known)
        seen[view] = np.array([_readings(model, np.hstack([sent[key] - rest[key] for key in first])) for rest in rests])
    truth = model.encoder.encoding.standardise(targets.numbers)
    # The best that the attacker could say of such a row without any update.
    seen["guessed"] = np.broadcast_to(
        np.median(model.encoder.encoding.standardise(odd_rows(room, 200, rng).numbers), axis=0), truth.shape
    )
    varying = np.ptp(truth, axis=0) > 10 * CLOSE
    return Reconstruction(name, truth[:, varying], {view: found[:, varying] for view, found in seen.items()})


def _masked(sums: Sums, rooms: int) -> Sums:
    own, *others = (masks.Keyring(os.urandom(32)) for _ in range(rooms))
    return masks.from_words(own.masked(masks.to_words(sums), [other.public for other in others], b"audit"), sums)


def _readings(model: SharedModel, gradient: np.ndarray) -> np.ndarray:
    """(columns,) the standardised values whose encoding is nearest to the inputs that made `gradient`."""
    knots, shape = model.encoder.encoding.knots, model.states[EXPERT].shape(model.encoder)
    columns = shape.columns
    inputs = np.linalg.svd(gradient, full_matrices=False)[0][:, 0]
    grid = np.linspace(knots[:, 0] - 1, knots[:, -1] + 1, 500)
    tried = encoding.inputs(knots, grid, np.zeros((len(grid), shape.slots), np.float32))
    inputs = inputs * tried[0, -1] / (inputs[-1] or 1)  # the last input is a constant, which gives the scale
    errors, pieces = (tried - inputs) ** 2, columns * encoding.PIECES
    by_column = errors[:, :pieces].reshape(len(grid), columns, -1).sum(axis=2) + errors[:, pieces : pieces + columns]
    return grid[by_column.argmin(axis=0), np.arange(columns)]
