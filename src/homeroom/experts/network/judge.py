"""The network in a room, with its heads refitted there."""

from dataclasses import dataclass, replace

import numpy as np

from homeroom.campus.table import Table
from homeroom.experts.contract import Expert
from homeroom.experts.network import local
from homeroom.experts.network.losses import relative_losses
from homeroom.experts.network.objective import EXPERT
from homeroom.experts.network.sharing import SHARING
from homeroom.experts.network.state import TaskNetwork
from homeroom.federation.recipe import Recipe
from homeroom.models import validation
from homeroom.models.encoder import Encoder
from homeroom.models.encoding import REACH
from homeroom.models.features import Features, has_routine
from homeroom.models.shrinkage import reliability
from homeroom.models.softmax import log_softmax
from homeroom.scoring.judges import INCIDENT, Room, Views, is_normal, labelled_rows, normal_rows, thinned

_STIFFNESS = 200.0  # how many rows the shared heads are worth
_SELDOM = 0.02  # of the rows
_MOST_ROWS = 2048


@dataclass(frozen=True)
class RoomNetwork:
    encoder: Encoder
    state: TaskNetwork
    spreads: np.ndarray  # (denoised columns,) how much noise the network finds, at most, in the room's normal rows
    complete: tuple[int, ...]  # the columns that the room's rows hardly ever lacked
    timed: bool  # whether it reads the clock, and they hardly ever lacked that
    blind: bool  # whether it is given no times
    optimism: float = 1.0  # how much odder the rows that taught it would look, had they not
    stretch: int = 0  # of the validation holdout

    @property
    def weights(self) -> dict[str, float]:
        """Noise blunts the denoiser, and on few rows it learns them by heart."""
        encoder = self.encoder
        denoiser = 0.07 if encoder.noise else 1.6 * float(reliability(encoder.bins.count, 1000))
        return {"network": denoiser, f"network{INCIDENT}": encoder.knows_labels} if self.spreads.size else {}

    def judge(self, table: Table) -> Views:
        encoder = self.encoder
        features = encoder.features(table)
        label, found = _outputs(encoder, self.state, _without_hours(features) if self.blind else features)
        if encoder.task.kind == "classification":
            return {"network": np.exp(log_softmax(label))}
        if encoder.task.kind == "regression":
            return {"network": encoder.label_values(label)}
        # It never learnt to do without these, and would blame the gap on the other readings. So it abstains.
        if (gaps := np.isnan(features.numbers)).any():
            found[gaps[:, self.complete].any(axis=1)] = 0
        if self.timed:
            found[np.isnan(features.hours)] = 0
        if self.optimism > 1:
            found[~validation.within(table, features.keys(), self.stretch)] *= self.optimism
        # A high power lets one wrong reading stand out among many right ones.
        views = {"network": np.sqrt(np.sqrt(np.square(np.square(found / self.spreads)).sum(axis=1)))}
        if encoder.outputs:
            views[f"network{INCIDENT}"] = label[:, 1] - label[:, 0]
        return views


def _without_hours(features: Features) -> Features:
    return replace(features, hours=np.full(len(features), np.nan))


def _outputs(encoder: Encoder, state: TaskNetwork, features: Features) -> tuple[np.ndarray, np.ndarray]:
    """The label head's outputs, and the size of the noise that the denoising head finds in each reading."""
    z, knots = encoder.encoding.standardise(features.numbers), encoder.encoding.knots
    label, _, noise = state.shape(encoder).split(state.outputs(state.inputs(encoder, features, z)))
    if encoder.task.kind != "anomaly":
        return label + state.offsets, noise
    # The inputs saturate far beyond the outer knots, so the distance past that is added back.
    beyond = z - z.clip(knots[:, 0] - REACH, knots[:, -1] + REACH)
    return label + state.offsets, np.fmax(np.abs(beyond) + np.abs(noise), 0)  # NaN gives 0


def _with_own_heads(encoder: Encoder, state: TaskNetwork, features: Features) -> TaskNetwork:
    """Ridge regression of what each head gets wrong in this room on the layer before it."""
    if state.network.latent is None or "heads" not in state.parameters:
        return state
    shape, batch = state.shape(encoder), state.batch(encoder, features, features.keys())
    latent, said = np.asarray(state.network.latent(state.parameters, batch.x)), state.outputs(batch.x).copy()
    if shape.labels > 1:
        said[:, : shape.labels] = np.exp(log_softmax(said[:, : shape.labels]))
    errors, heads = (batch.targets - said).clip(-2, 2), state.parameters["heads"].copy()
    ridge = (_STIFFNESS * np.mean(latent**2) + 1e-6) * np.eye(len(heads))
    label, _, noise = (head[0] for head in shape.split(np.arange(shape.outputs)[None]))
    for head, weights in ((label, batch.supervised), (noise, batch.supervised == 0)):
        weighted = latent.T * weights
        heads[:, head] += np.linalg.solve(weighted @ latent + ridge, weighted @ errors[:, head])
    return replace(state, parameters=state.parameters | {"heads": heads})


def _teaching(encoder: Encoder, room: Room) -> Table:
    return room.table if encoder.task.label else normal_rows(room.table)  # only marks may label its rows


def _judge(encoder: Encoder, state: TaskNetwork, room: Room) -> RoomNetwork | None:
    if encoder.task.kind != "anomaly" and not encoder.knows_labels:
        return None
    if encoder.task.kind != "anomaly" and "heads" not in state.parameters:  # nothing in it is the room's own
        return RoomNetwork(encoder, state, np.empty(0), (), timed=False, blind=True)
    features = encoder.features(thinned(_teaching(encoder, room), _MOST_ROWS))
    # A room without a routine of its own taught the network no hours, so it gives it none.
    blind = not (state.clocked and has_routine(room.table))
    features = _without_hours(features) if blind else features
    state = _with_own_heads(encoder, state, features)
    _, found = _outputs(encoder, state, features.take(~features.incidents))
    complete = np.flatnonzero(np.isnan(features.numbers).mean(axis=0) < _SELDOM)
    timed = not blind and np.isnan(features.hours).mean() < _SELDOM
    spreads = 0.3 + np.quantile(found, 0.995, axis=0, method="lower")
    return RoomNetwork(encoder, state, spreads, tuple(complete.tolist()), bool(timed), blind)


def _adapt(encoder: Encoder, state: TaskNetwork, room: Room) -> RoomNetwork | None:
    """For held-out rows, it allows for a denoiser that was taught them without noise."""
    judge = _judge(encoder, state, room)
    if judge is None or room.held is None or encoder.noise:
        return judge
    table = room.table.followed_by(room.held)
    held_out = validation.held_out(table, encoder.features(table).keys())
    if not 0 < held_out.mean() < 0.5:
        return judge
    parts = (thinned(table.take(np.flatnonzero(rows)), _MOST_ROWS) for rows in (held_out, ~held_out & is_normal(table)))
    new, taught = (np.quantile(judge.judge(part)["network"], np.linspace(0.8, 0.99, 20)).mean() for part in parts)
    return replace(judge, optimism=float(np.clip(new / max(taught, 1e-9), 1, 20)), stretch=validation.stretch(table))


def _personalise(encoder: Encoder, state: TaskNetwork, room: Room) -> TaskNetwork:
    training = room.settings.training
    if (recipe := Recipe(training, None, {})).method.pull is None:
        return state
    return local.personal(training, encoder, state, _teaching(encoder, room), recipe.pull)


def _fit(room: Room) -> RoomNetwork | None:
    task = room.table.task
    if not task.feature_names or not (task.kind == "anomaly" or len(labelled_rows(room.table))):
        return None
    model = local.alone(room.settings.training, room.table)
    return _judge(model.encoder, model.states[EXPERT], room)


def _losses(encoder: Encoder, state: TaskNetwork, features: Features) -> np.ndarray:
    """Over four corruptions of each row."""
    batches = (state.batch(encoder, features, (features.keys() + turn / 4.618) % 1) for turn in range(4))
    return np.mean([relative_losses(state.shape(encoder), state.outputs(batch.x), batch) for batch in batches], axis=0)


NETWORK = Expert(RoomNetwork, _fit, SHARING, _adapt, _personalise, _losses, last_resort=True)
