"""The releases of the network's losses, and the fairness weights that follow from them."""

from dataclasses import replace

import numpy as np

from homeroom.experts.network.losses import Batch, relative_losses
from homeroom.experts.network.state import TaskNetwork
from homeroom.federation import fairness
from homeroom.federation.driver import Training
from homeroom.federation.fairness import Weights
from homeroom.federation.progress import Milestone, Progress
from homeroom.federation.release import Known, Release
from homeroom.federation.rows import Rows
from homeroom.models.features import one_hot
from homeroom.models.vectors import Outer, Vectors


def batch_and_groups(known: Known[TaskNetwork], rows: Rows) -> tuple[Batch, np.ndarray]:
    """A row's group is the declared one, else its regime. Samples keep every incident, so each counts for less."""
    encoder, state = known.encoder, known.state
    shape = state.shape(encoder)

    def made(rows: Rows) -> tuple[np.ndarray, ...]:
        batch = state.batch(encoder, rows.features, rows.dice(-1 - known.draw), known.rate)
        return *batch, rows.groups if encoder.task.groups else shape.split(batch.targets)[1].argmax(axis=1)

    # Without a corruption, rows teach the same in every round.
    *batch, groups = made(rows) if shape.denoises else rows.derived(made, encoder, state.whitener, state.regimes)
    return Batch(*batch), groups


def _group_losses(known: Known[TaskNetwork], rows: Rows) -> Vectors:
    """(groups + 1, 2): each group's count, and the sum of its losses less 1. The last is for rows of no group."""
    assert known.weights is not None
    state, (batch, groups), cells = known.state, batch_and_groups(known, rows), known.weights.shape[1]
    losses = np.nan_to_num(relative_losses(state.shape(known.encoder), state.outputs(batch.x), batch)).clip(0, 2)
    terms = np.column_stack([np.ones(len(rows)), losses - 1]) / np.sqrt(2)
    return {"losses": Outer(one_hot(groups[:, None] % cells, cells).astype(float), terms)}


def _room_losses(known: Known[TaskNetwork], rows: Rows) -> Vectors:
    return {"losses": _group_losses(known, rows)["losses"].right}


def _ascend(weights: Weights, sums: np.ndarray, noise: np.ndarray | float, over: str, *, moves: bool) -> Weights:
    """From (cells, 2) sums. Tasks have equal shares, whatever their rows."""
    counts = np.maximum(sums[:, 0], noise + 1e-6)
    losses = (1 + sums[:, 1] / counts).clip(0, 2)
    shares = np.ones(len(counts)) if over == "tasks" else counts
    # A cell without rows has no loss to speak of, even where there is no noise.
    doubt = np.where(sums[:, 0] > 0, np.sqrt(2) * noise / counts, np.inf)
    weights = fairness.ascend(weights, shares, losses, doubt, fairness.SHARPNESS[over] * moves)
    return fairness.distrust(weights, doubt) if over == "rooms" and moves else weights


def _weigh_groups_and_tasks(progress: Progress, training: Training) -> Progress:
    (totals, public), moves = training.summed("group-losses", progress.public), training.recipe.method.fair
    groups = {
        task: _ascend(public.groups[task], total.sums["losses"][:-1], total.noise, "groups", moves=moves)
        for task, total in totals.items()
    }
    sums = np.array([total.sums["losses"].sum(axis=0) for total in totals.values()])
    noise = np.array([total.noise * len(total.sums["losses"]) ** 0.5 for total in totals.values()])
    tasks = _ascend(public.tasks or fairness.even(len(totals)), sums, noise, "tasks", moves=moves)
    return replace(progress, public=replace(public, tasks=tasks, groups=public.groups | groups))


def _weigh_rooms(progress: Progress, training: Training) -> Progress:
    public, moves = progress.public, training.recipe.method.fair
    parts = training.apart("room-losses", [public] * training.plan.rooms)
    rooms = {
        task: _ascend(
            public.rooms[task], np.array([one[task].sums["losses"] for one in parts]), total.noise, "rooms", moves=moves
        )
        for task, total in parts[0].items()
    }
    tasks = public.tasks
    assert tasks is not None
    milestone = Milestone(
        round=progress.iterate.rounds if progress.iterate else 0,
        losses=dict(zip(rooms, tasks.losses.tolist(), strict=True)),
        tasks=dict(zip(rooms, (tasks.shares * tasks.ratios).tolist(), strict=True)),
        rooms={task: (one.shares * one.ratios).tolist() for task, one in rooms.items()},
        room_losses={task: one.losses.tolist() for task, one in rooms.items()},
    )
    return replace(progress, public=replace(public, rooms=public.rooms | rooms), history=(*progress.history, milestone))


_GROUPS = Release("group-losses", _group_losses, None, 0.01, _weigh_groups_and_tasks, preliminary=True, bound=1.0)
LOSSES = (
    replace(_GROUPS, slack=None),
    replace(_GROUPS, name="room-losses", vectors=_room_losses, share=0.02, step=_weigh_rooms, slack=None, apart=True),
)
