"""Every sum that leaves a room: `contribute` makes it there, and `update` uses its noisy total at the coordinator.

A contribution is a plain sum over rows of one vector each, weighted by `clip`. Its shape depends on `public` alone,
also when there are no rows. Anything else voids the guarantee.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from homeroom.federation import fairness
from homeroom.federation.fairness import Weights
from homeroom.federation.public import Public
from homeroom.federation.rows import Rows
from homeroom.models import bins, boosting, gradient, leads, mixtures, network, regimes, trees
from homeroom.models.features import dimensions
from homeroom.models.network import Batch, Layers
from homeroom.models.sums import Sums
from homeroom.models.task_model import TaskModel, has_mixtures
from homeroom.privacy.gate import Clip, Clipper

TRUNK = "trunk"  # the one sum that all tasks add to
# Gradients are summed in 32 bits, where one more row changes how all the others are rounded. Over 8,000 equal rows that
# moved a sum by a further 0.00015.
_ROUNDING = 1.002
_TREE_SAMPLES = 4  # trees gain more from further rows than the other releases do
_FEWEST_TO_SPLIT = 10
_ROWS_TO_DIVIDE = 5  # for each dimension; a noisy Gaussian that is worth fewer is refined, and not divided into regimes

Contribute = Callable[[Public, str, Rows, Clipper], Sums]


def key(task: str, name: str) -> str:
    return name if name == TRUNK else f"{task}/{name}"


def within(sums: Mapping[str, np.ndarray], prefix: str) -> Sums:
    return {name.removeprefix(f"{prefix}/"): value for name, value in sums.items() if name.startswith(f"{prefix}/")}


def sampled(public: Public, task: str, rows: Rows) -> Rows:
    """This draw's rows, in their order, with every known incident."""
    if (rate := public.rate(task)) >= 1:
        return rows
    return rows.take(np.flatnonzero((rows.dice(public.draw) < rate) | public.models[task].is_incident(rows.features)))


def _under(prefix: str, sums: Sums, scale: float = 1.0) -> Sums:
    return {f"{prefix}/{name}": scale * value for name, value in sums.items()}


def _contribute_bins(public: Public, task: str, rows: Rows, clip: Clipper) -> Sums:
    model, features = public.models[task], rows.features
    values = np.column_stack([features.numbers, features.labels])[:, : len(model.bins.edges)]
    return bins.contribute(model.bins, values, model.classes(features), clip(rows.shares))


def _update_bins(model: TaskModel, total: Sums, noise: float) -> TaskModel:
    return replace(model, bins=bins.update(model.bins, total, noise))


def _points(model: TaskModel, rows: Rows, clip: Clipper, *, incidents: bool = False) -> tuple:
    rows = rows.take(model.is_incident(rows.features) == incidents)
    return model.points(rows.features), clip(rows.shares)


def _contribute_regimes(public: Public, task: str, rows: Rows, clip: Clipper) -> Sums:
    model = public.models[task]
    normal, sums = _points(model, rows, clip), Sums()
    for size, centres in enumerate(model.regimes):
        sums |= _under(str(size), regimes.contribute(centres, *normal), len(model.regimes) ** -0.5)
    return sums


def _update_regimes(model: TaskModel, total: Sums, noise: float) -> TaskModel:
    moved = (regimes.update(centres, within(total, str(size)), noise) for size, centres in enumerate(model.regimes))
    return replace(model, regimes=tuple(moved))


def _whole(model: TaskModel) -> mixtures.Mixture:
    return model.whole or mixtures.standard(dimensions(model.task))


def _contribute_whole(public: Public, task: str, rows: Rows, clip: Clipper) -> Sums:
    model = public.models[task]
    return mixtures.contribute(_whole(model), *_points(model, rows, clip)) if has_mixtures(model.task) else {}


def _update_whole(model: TaskModel, total: Sums, noise: float) -> TaskModel:
    return replace(model, whole=mixtures.update(_whole(model), total, noise)) if total else model


def _grown(model: TaskModel) -> tuple[mixtures.Mixture, ...]:
    if not model.mixtures and model.noisy and _whole(model).evidence[0] < _ROWS_TO_DIVIDE * dimensions(model.task):
        return (_whole(model),)
    return model.mixtures or tuple(mixtures.grown(_whole(model), centres) for centres in model.regimes)


def _contribute_mixtures(public: Public, task: str, rows: Rows, clip: Clipper) -> Sums:
    """A row is either normal or an incident, so the incidents' Gaussian costs nothing more."""
    model = public.models[task]
    if not has_mixtures(model.task):
        return {}
    normal, sums = _points(model, rows, clip), Sums()
    for size, mixture in enumerate(_grown(model)):
        sums |= _under(str(size), mixtures.contribute(mixture, *normal), len(model.regimes) ** -0.5)
    if model.task.label and model.few_incidents:
        sums |= leads.contribute(_whole(model), *_points(model, rows, clip, incidents=True))
    elif model.task.label:
        known = _points(model, rows, clip, incidents=True)
        sums |= _under("incidents", mixtures.contribute(model.incidents or _whole(model), *known))
    return sums


def _update_mixtures(model: TaskModel, total: Sums, noise: float) -> TaskModel:
    if not total:
        return model
    columns, scale = dimensions(model.task), len(model.regimes) ** 0.5
    fitted = tuple(
        mixtures.update(
            mixture, {name: scale * sums for name, sums in within(total, str(size)).items()}, scale * noise, columns / 2
        )
        for size, mixture in enumerate(_grown(model))
    )
    if model.task.label and model.few_incidents:
        model = replace(model, lead=(lead := leads.update(model.lead, total, noise)))
        model = replace(model, incidents=leads.gaussian(lead, _whole(model), model.incident_count[0]))
    elif model.task.label:
        known = mixtures.update(model.incidents or _whole(model), within(total, "incidents"), noise, 2 * columns)
        model = replace(model, incidents=known)
    return replace(model, mixtures=fitted)


def _contribute_trees(public: Public, task: str, rows: Rows, clip: Clipper) -> Sums:
    """Not clipped, so no private plan may hold it. Every level sees the same sample."""
    model, wider = public.models[task], replace(public, sample=_TREE_SAMPLES * public.sample, draw=0)
    if model.trees is None:
        return {}
    features = sampled(wider, task, rows).features
    x, labels = np.nan_to_num(model.points(features)), model.labels(features)
    labels = labels._replace(weights=labels.weights * np.where(model.is_incident(features), wider.rate(task), 1))
    chosen = trees.bags(features.keys(), len(model.trees.roots)) & (labels.weights > 0)[:, None]
    visits = trees.still_open(model.trees, x, trees.at_roots(model.trees, chosen))
    return trees.contribute(model.trees, x, labels, visits, seed=0)


def _update_trees(model: TaskModel, total: Sums, noise: float) -> TaskModel:
    if model.trees is None:
        return model
    return replace(model, trees=trees.update(model.trees, total, dimensions(model.task), 0, _FEWEST_TO_SPLIT))


def _contribute_boosting(public: Public, task: str, rows: Rows, clip: Clipper) -> Sums:
    """Not clipped, so no private plan may hold it."""
    model = public.models[task]
    if model.boosted is None:
        return {}
    x = np.nan_to_num(model.points(rows.features))
    return boosting.contribute(model.boosted, x, model.edges, model.labels(rows.features))


def _update_boosting(model: TaskModel, total: Sums, noise: float) -> TaskModel:
    return replace(model, boosted=boosting.update(model.boosted, total, model.edges)) if model.boosted else model


def _batch(public: Public, task: str, rows: Rows) -> tuple[Batch, np.ndarray]:
    """The rows' batch, and their groups: the declared ones, else their regimes."""
    model = public.models[task]
    # Samples keep every incident, so each counts for less.
    batch = model.batch(rows.features, rows.dice(-1 - public.draw), public.rate(task))
    return batch, rows.groups if model.task.groups else network.split(model.shape, batch.targets)[1].argmax(axis=1)


def weighed_batch(public: Public, task: str, rows: Rows, clip: Clipper) -> tuple[Batch, Clip, float]:
    """What a gradient is summed over, how each row is weighed, and the task's weight in the trunk's sum."""
    weights, scales = public.row_weights(task), public.gradient_scales()
    batch, groups = _batch(public, task, rows)
    weigh = clip(rows.shares).scaled(weights[rows.rooms, groups] / weights.max() * ~rows.spared)
    # A task's own layers are rescaled by the coordinator, after the noise. Only the trunk needs α beforehand.
    return batch, weigh._replace(bound=weigh.bound / _ROUNDING), scales[task] / max(scales.values())


def _contribute_gradient(public: Public, task: str, rows: Rows, clip: Clipper) -> Sums:
    model = public.models[task]
    assert model.layers is not None
    batch, weigh, gain = weighed_batch(public, task, rows, clip)
    seen, errors = network.backward(model.shape, model.layers, model.inputs(batch.z, batch.categories), batch)
    if public.noise:
        # Noise is sized to the bound, so where it matters most, rows are scaled up to use all of the bound.
        paces = public.paces(task)
        errors = Layers(*(error * (pace * paces.skip) for error, pace in zip(errors, paces, strict=True)))
    sums = Layers(*gradient.summed(seen, errors, weigh))._asdict()
    return sums | {TRUNK: sums[TRUNK] * gain}


def _contribute_losses(public: Public, task: str, rows: Rows, clip: Clipper) -> Sums:
    """(groups + 1, 2): each group's count, and the sum of its losses less 1. The last is for rows of no group."""
    model = public.models[task]
    assert model.layers is not None
    batch, groups = _batch(public, task, rows)
    outputs, _ = network.forward(model.layers, model.inputs(batch.z, batch.categories))
    losses = np.nan_to_num(network.relative_losses(model.shape, outputs, batch)).clip(0, 2)
    terms = np.column_stack([np.ones(len(rows)), losses - 1]) / np.sqrt(2)
    sums = np.zeros((len(public.groups[task].ratios) + 1, 2))
    np.add.at(sums, groups, terms * clip(rows.shares)(np.linalg.norm(terms, axis=1))[:, None])
    return {"losses": sums}


def _contribute_room_losses(public: Public, task: str, rows: Rows, clip: Clipper) -> Sums:
    return {"losses": _contribute_losses(public, task, rows, clip)["losses"].sum(axis=0)}


def _ascend(public: Public, weights: Weights, sums: np.ndarray, noise: float, over: str) -> Weights:
    """From (cells, 2) sums of `_contribute_losses`. Tasks have equal shares, whatever their rows."""
    counts = np.maximum(sums[:, 0], noise + 1e-6)
    losses = (1 + sums[:, 1] / counts).clip(0, 2)
    shares = np.ones(len(counts)) if over == "tasks" else counts
    # A cell without rows has no loss to speak of, even where there is no noise.
    doubt = np.where(sums[:, 0] > 0, np.sqrt(2) * noise / counts, np.inf)
    weights = fairness.ascend(weights, shares, losses, doubt, fairness.SHARPNESS[over] * public.ascends)
    return fairness.distrust(weights, doubt) if over == "rooms" and public.ascends else weights


def _update_group_losses(public: Public, total: Sums, noise: float) -> Public:
    sums = {task: total[key(task, "losses")] for task in public.models}
    groups = {task: _ascend(public, public.groups[task], sums[task][:-1], noise, "groups") for task in sums}
    by_task = np.array([part.sum(axis=0) for part in sums.values()])
    tasks = _ascend(public, public.tasks, by_task, noise * np.sqrt(max(map(len, sums.values()))), "tasks")
    return replace(public, tasks=tasks, groups=groups)


def _update_room_losses(public: Public, total: Sums, noise: float) -> Public:
    rooms = {
        task: _ascend(public, public.rooms[task], total[key(task, "losses")], noise, "rooms") for task in public.models
    }
    return replace(public, rooms=rooms)


Update = Callable[[Public, Sums, float], Public]


def _each_task(update: Callable[[TaskModel, Sums, float], TaskModel]) -> Update:
    return lambda public, total, noise: replace(
        public, models={task: update(model, within(total, task), noise) for task, model in public.models.items()}
    )


@dataclass(frozen=True)
class Computation:
    contribute: Contribute
    update: Update | None  # None for gradients, which go to the solver
    sampled: bool = True
    chunk: int = 1024  # rows at once; so many keep their work in the processor's cache
    apart: bool = False  # each room's sum is released by itself, and totals have a first axis of rooms


COMPUTATIONS = {
    "bins": Computation(_contribute_bins, _each_task(_update_bins), sampled=False, chunk=16_384),
    "regimes": Computation(_contribute_regimes, _each_task(_update_regimes)),
    "whole": Computation(_contribute_whole, _each_task(_update_whole)),
    "mixtures": Computation(_contribute_mixtures, _each_task(_update_mixtures)),
    "trees": Computation(_contribute_trees, _each_task(_update_trees), sampled=False, chunk=2**62),
    "boosting": Computation(_contribute_boosting, _each_task(_update_boosting), chunk=2048),
    "gradient": Computation(_contribute_gradient, None),
    "group-losses": Computation(_contribute_losses, _update_group_losses),
    "room-losses": Computation(_contribute_room_losses, _update_room_losses, apart=True),
}
