"""The shared network, with its heads fine-tuned in the room."""

from dataclasses import dataclass, replace

import numpy as np

from homeroom.campus.table import Table
from homeroom.models import network
from homeroom.models.encoding import REACH
from homeroom.models.features import features_of
from homeroom.models.task_model import TaskModel
from homeroom.scoring.expert import Views, thinned

_STIFFNESS = 200.0  # how many rows the shared heads are worth
_STEPS = 3
_MOST_ROWS = 2048


@dataclass(frozen=True)
class TunedNetwork:
    model: TaskModel

    def judge(self, table: Table) -> Views:
        model, features = self.model, features_of(table)
        assert model.layers is not None
        z = model.encoding.standardise(features.numbers)
        outputs, _ = network.forward(model.layers, model.inputs(z, features.slots))
        label, _, blur = network.split(model.shape, outputs)
        if model.task.kind == "classification":
            return {"network": np.exp(network.log_softmax(label))}
        if model.task.kind == "regression":
            return {"network": model.label_encoding.centre + model.label_encoding.scale * label}
        # The inputs saturate far beyond the outer knots, so the distance past that is added back.
        beyond = z - z.clip(model.encoding.knots[:, 0] - REACH, model.encoding.knots[:, -1] + REACH)
        views = {"network": np.linalg.norm(np.nan_to_num(np.abs(beyond) + np.abs(blur)), axis=1)}
        return views | ({"network/incident": label[:, 1] - label[:, 0]} if model.knows_incidents else {})


def fit(model: TaskModel, table: Table) -> TunedNetwork:
    """A few Newton steps on the heads, held to the shared ones. Their curvature is bounded, so no step overshoots."""
    assert model.layers is not None
    features, shape = features_of(thinned(table, _MOST_ROWS)), model.shape
    batch = model.batch(features, features.keys())
    outputs, seen = network.forward(model.layers, model.inputs(batch.z, features.slots))
    latent, change = seen.heads, np.zeros_like(model.layers.heads)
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
    tuned = model.layers._replace(heads=model.layers.heads + change)
    return TunedNetwork(replace(model, whole=None, mixtures=(), incidents=None).with_layers(tuned))
