"""The shared network, with its heads fine-tuned in the room."""

from dataclasses import dataclass, replace

import numpy as np

from homeroom.campus.table import Table
from homeroom.models import clock, network, sparing
from homeroom.models.encoding import REACH
from homeroom.models.features import Features, features_of
from homeroom.models.network import Layers
from homeroom.models.task_model import TaskModel
from homeroom.scoring.expert import Views, is_normal, thinned

_STIFFNESS = 200.0  # how many rows the shared heads are worth
_STEPS = 3
_SELDOM = 0.02  # of the rows
_MOST_ROWS = 2048


@dataclass(frozen=True)
class TunedNetwork:
    model: TaskModel
    spreads: np.ndarray  # (denoised columns,) how much noise the network finds, at most, in the room's normal rows
    complete: tuple[int, ...] = ()  # the columns that the room's rows hardly ever lacked
    timed: bool = False  # whether it reads the clock, and they hardly ever lacked that

    def judge(self, table: Table) -> Views:
        model = self.model
        label, found = _outputs(model, features := features_of(table.narrowed(model.task)))
        if model.task.kind == "classification":
            return {"network": np.exp(network.log_softmax(label))}
        if model.task.kind == "regression":
            return {"network": model.label_values(label)}
        # It never learnt to do without these, and would blame the gap on the other readings. So it abstains.
        if (gaps := np.isnan(features.numbers)).any():
            found[gaps[:, self.complete].any(axis=1)] = 0
        if self.timed:
            found[np.isnan(features.hours)] = 0
        # A high power lets one wrong reading stand out among many right ones.
        views = {"network": np.sqrt(np.sqrt(np.square(np.square(found / self.spreads)).sum(axis=1)))}
        return views | ({"network/incident": label[:, 1] - label[:, 0]} if model.knows_incidents else {})


def _outputs(model: TaskModel, features: Features) -> tuple[np.ndarray, np.ndarray]:
    """The label head's outputs, and the size of the noise that the denoising head finds in each reading."""
    assert model.layers is not None
    z, knots = model.encoding.standardise(features.numbers), model.encoding.knots
    outputs, _ = network.forward(model.layers, model.inputs(z, model.marks(features)))
    label, _, blur = network.split(model.shape, outputs)
    if not model.shape.denoises:
        return label, blur
    # The inputs saturate far beyond the outer knots, so the distance past that is added back.
    beyond = z - z.clip(knots[:, 0] - REACH, knots[:, -1] + REACH)
    return label, np.fmax(np.abs(beyond) + np.abs(blur), 0)  # NaN gives 0


def fit(model: TaskModel, table: Table) -> TunedNetwork:
    """A few Newton steps on the heads, held to the shared ones. Their curvature is bounded, so no step overshoots."""
    assert model.layers is not None
    features, shape = features_of(thinned(table, _MOST_ROWS).narrowed(model.task)), model.shape
    layers = _without_unseen_hours(model.layers, table) if model.clocked and shape.hidden else model.layers
    batch = model.batch(features, features.keys())
    outputs, seen = network.forward(layers, model.inputs(batch.z, batch.categories))
    latent, change = seen.heads, np.zeros_like(layers.heads)
    stiffness = _STIFFNESS * np.mean(latent**2) + 1e-6 if latent.size else 1.0
    label, _, blur = (head[0] for head in network.split(shape, np.arange(shape.outputs)[None]))
    for head, weights in ((label, batch.supervised), (blur, batch.supervised == 0)):
        classes = head is label and shape.labels > 1
        weighted = latent.T * weights
        curvature = weighted @ latent / (2 if classes else 1) + stiffness * np.eye(shape.hidden)
        for _ in range(_STEPS if len(head) else 0):
            said = outputs[:, head] + latent @ change[:, head]
            errors = (batch.targets[:, head] - (np.exp(network.log_softmax(said)) if classes else said)).clip(-2, 2)
            change[:, head] += np.linalg.solve(curvature, weighted @ errors - stiffness * change[:, head])
    tuned = layers._replace(heads=layers.heads + change)
    if model.noisy and model.task.classes:  # clipping each row undid the weights that even out classes
        tuned = network.shifted(tuned, -0.5 * np.log(np.maximum(model.bins.classes, 1 + model.bins.class_noise)))
    model = replace(model, whole=None, mixtures=(), incidents=None, trees=None, boosted=None).with_layers(tuned)
    _, found = _outputs(model, features.take(~model.is_incident(features)))
    complete = np.flatnonzero(np.isnan(features.numbers).mean(axis=0) < _SELDOM)
    timed = model.clocked and np.isnan(features.hours).mean() < _SELDOM
    spreads = 0.3 + np.quantile(found, 0.995, axis=0, method="lower")
    return TunedNetwork(model, spreads, tuple(complete.tolist()), bool(timed))


def _without_unseen_hours(layers: Layers, table: Table) -> Layers:
    """Their weights were never trained on the room's rows, so they become those of its average hour."""
    adapter, marked = layers.adapter.copy(), clock.marks(clock.hours_of(table)).sum(axis=0) * clock.has_routine(table)
    hours, weekend = adapter[-1 - clock.WIDTH : -2], adapter[-2]  # the constant follows the clock
    hours[marked[:-1] < 3] = np.average(hours, axis=0, weights=marked[:-1] + 1e-6)
    weekend *= marked[-1] >= 3
    return layers._replace(adapter=adapter)


def optimism(expert: TunedNetwork, table: Table) -> np.ndarray:
    """(rows,) how much odder each training row would look, had the denoiser never been taught it."""
    spared = sparing.spared(table, features_of(table.narrowed(expert.model.task)).keys())
    if not 0 < spared.mean() < 0.5:
        return np.ones(len(table))
    parts = (thinned(table.take(np.flatnonzero(rows)), _MOST_ROWS) for rows in (spared, ~spared & is_normal(table)))
    new, taught = (np.quantile(expert.judge(part)["network"], np.linspace(0.8, 0.99, 20)).mean() for part in parts)
    return np.where(spared, 1, np.clip(new / max(taught, 1e-9), 1, 20))
