"""The network learnt together: pseudo-labels, whitening, rounds of DP-SGD, and decision thresholds."""

from dataclasses import replace

import numpy as np

from homeroom.campus.schema import Task
from homeroom.errors import HomeroomError
from homeroom.experts.network import architecture, clock
from homeroom.experts.network.gradients import row_gradients
from homeroom.experts.network.objective import GRADIENT, Objective, usual_norm
from homeroom.experts.network.state import TaskNetwork, Whitener, shape_of
from homeroom.experts.network.weights import LOSSES, batch_and_groups
from homeroom.federation.driver import Training
from homeroom.federation.fairness import REGIMES
from homeroom.federation.progress import Progress
from homeroom.federation.recipe import Recipe
from homeroom.federation.release import Known, Release, Sharing
from homeroom.federation.rows import Rows
from homeroom.federation.solver import Iterate, LocalSteps, ServerStep
from homeroom.models import kmeans
from homeroom.models.encoder import Encoder
from homeroom.models.features import dimensions, one_hot
from homeroom.models.softmax import log_softmax
from homeroom.models.vectors import Outer, Sums, Vectors
from homeroom.privacy.clipping import Weighted

_DEEP = 6000  # units for each unit of noise; with fewer, noise costs hidden layers more than they gain
_MOST_WHITENED = 512  # inputs
_GRAM = 0.6  # brings an ordinary row's outer product to a norm of about 1
_SGD = 170  # learning rate, over Adam's
_BY_HEART = 2000  # rows
_LOSS_RELEASES = 4
_SHARPNESS = 4.0  # of the softmax that stands for a hard decision


def _start(encoder: Encoder, recipe: Recipe) -> TaskNetwork:
    training, clocked = recipe.training, clock.is_read(encoder.task)
    shape, rng = shape_of(encoder, clocked=clocked), np.random.default_rng(training.seed)
    shape = shape._replace(hidden=0) if recipe.method.linear or encoder.bins.count < _DEEP * encoder.noise else shape
    parameters = architecture.find(training.network).start(shape, rng)
    whitens = encoder.noise and len(parameters) == 1  # hidden layers learn worse from whitened inputs
    return TaskNetwork(
        training.network,
        {name: np.array(one, np.float32) for name, one in parameters.items()},
        kmeans.start(REGIMES, dimensions(encoder.task), rng),
        np.zeros(shape.labels),
        clocked,
        Whitener(np.eye(min(shape.inputs, _MOST_WHITENED), dtype=np.float32), 1.0) if whitens else None,
    )


def _regime_vectors(known: Known[TaskNetwork], rows: Rows) -> Weighted:
    return Weighted(kmeans.vectors(known.state.regimes, known.encoder.points(rows.features)), ~rows.features.incidents)


def _regimes(known: Known[TaskNetwork], total: Sums, noise: float) -> TaskNetwork:
    return replace(known.state, regimes=kmeans.update(known.state.regimes, total, noise))


def _gram_vectors(known: Known[TaskNetwork], rows: Rows) -> Vectors:
    if known.state.whitener is None:
        return {}
    x = known.state.inputs(known.encoder, rows.features)[:, :_MOST_WHITENED]
    return {"gram": Outer(x * np.float32(_GRAM), x)}


def _whitened(known: Known[TaskNetwork], total: Sums, noise: float) -> TaskNetwork:
    """(G + λ)^(−1/2) for the Gram matrix G, where λ is half the largest eigenvalue that noise alone would give it."""
    if known.state.whitener is None:
        return known.state
    gram, count = (total["gram"] + total["gram"].T) / 2, known.encoder.bins.count * known.rate * _GRAM
    spectrum, axes = np.linalg.eigh(gram / count)
    floor = 0.5 * noise / count * np.sqrt(2 * len(gram)) + 1e-3 / len(gram)
    gains = (spectrum.clip(0) + floor) ** -0.5
    norm = np.sqrt(max(spectrum.clip(0) @ gains**2, 1))
    matrix = ((axes * gains) @ axes.T / norm).astype(np.float32)
    return replace(known.state, whitener=Whitener(matrix, float(floor**-0.5 / norm)))


def _gradients(known: Known[TaskNetwork], rows: Rows) -> Weighted:
    assert known.weights is not None
    encoder, state, (batch, groups) = known.encoder, known.state, batch_and_groups(known, rows)
    gradients = row_gradients(state.network, state.shape(encoder), state.parameters, batch, 1 / usual_norm(encoder))
    # Without a label head, a marked incident would teach the denoiser that it is normal.
    taught = ~rows.held_out & ~(rows.features.incidents & (not encoder.outputs))
    return Weighted(gradients, known.weights[rows.rooms, groups] * taught)


def _decay(encoder: Encoder, state: TaskNetwork) -> float:
    """R. Noise and few rounds take its place under privacy. Labels are learnt by heart sooner than a corruption is."""
    if encoder.noise:
        return 0.0
    return 0.1 if encoder.task.kind == "anomaly" else min(0.1 + _BY_HEART / encoder.bins.count, 1.5)


def _is_adaptive(encoder: Encoder, state: TaskNetwork) -> bool:
    """A linear map of whitened inputs needs no Adam, which would blow up the coordinates that hold only noise."""
    return state.whitener is None


def server_step(recipe: Recipe, decay: np.ndarray | float = 0.0, adaptive: np.ndarray | bool = True) -> ServerStep:
    """`training.step_size` is Adam's learning rate. SGD's is a fixed multiple of it."""
    size = recipe.training.step_size or (0.07 if recipe.privacy else 0.04)
    return ServerStep(size * np.where(adaptive, 1, _SGD).astype(np.float32), recipe.momentum, decay, adaptive)


def local_steps(recipe: Recipe, rooms: int, tasks: list[Task]) -> LocalSteps:
    """Long steps overshoot where a task is a regression."""
    usual = 0.25 if any(task.kind == "regression" for task in tasks) else 1.0 if recipe.method.linear else 2.0
    return LocalSteps(rooms, recipe.local_steps, recipe.training.step_size or usual)


def _round(progress: Progress, training: Training) -> Progress:
    recipe, objective = training.recipe, Objective(progress.public, training)
    if recipe.one_point and recipe.method.server:
        solver = recipe.method.server(server_step(recipe, objective.spread(_decay), objective.spread(_is_adaptive) > 0))
    else:
        tasks = [model.encoder.task for model in progress.public.models.values()]
        solver = recipe.method.local(local_steps(recipe, training.plan.rooms, tasks), recipe)
    average = objective.vector()
    with np.errstate(over="ignore", invalid="ignore"):
        iterate = solver.round(progress.iterate or Iterate(average), objective)
    if not np.all(np.abs(iterate.z) < 1e6):
        raise HomeroomError("Training diverged. Lower training.step_size, or remove it and training.penalty.")
    return replace(progress, public=objective.at(iterate.averaged(average)), iterate=iterate)


def _share_vectors(known: Known[TaskNetwork], rows: Rows) -> Vectors:
    """How much more often each class is chosen than it is true, and how fast an offset would change that."""
    encoder, state, classes = known.encoder, known.state, known.encoder.classes(rows.features)
    logits = state.outputs(batch_and_groups(known, rows)[0].x)[:, : encoder.outputs] + state.offsets
    chosen, scale = np.exp(log_softmax(_SHARPNESS * logits)), 0.7 * (classes >= 0)[:, None]
    excess = chosen - one_hot(classes[:, None], encoder.outputs)
    return {"excess": scale * excess, "slopes": scale * chosen * (1 - chosen)}


def _thresholds(known: Known[TaskNetwork], total: Sums, noise: float) -> TaskNetwork:
    """A damped Newton step toward giving each class its share of the rows. Clipping undoes the class weights."""
    slopes = _SHARPNESS * (np.maximum(total["slopes"], 0) + noise) + 0.05 * known.encoder.bins.count * known.rate
    return replace(known.state, offsets=known.state.offsets - 0.7 * total["excess"] / slopes)


def _schedule(recipe: Recipe) -> list[Release]:
    rounds, private = recipe.rounds, recipe.privacy is not None
    architecture.find(recipe.training.network)  # a wrong name must stop the run before it spends anything
    if not private and recipe.method.shares:
        pauses = set(range(0, rounds, max(1, rounds // 20)))
    else:
        pauses = {rounds * (turn + 1) // (_LOSS_RELEASES + 2) for turn in range(_LOSS_RELEASES * recipe.method.fair)}
    gradient = Release(
        GRADIENT,
        _gradients,
        None,
        lambda task: 0.45 if task.kind == "anomaly" else 0.62,
        _round,
        recipe.local_steps,
        slack=1.0,
        chunk=8192 if private else 2048,  # a linear network takes many rows in little time
    )
    steps: list[Release] = [Release("regimes", _regime_vectors, _regimes, 0.01, preliminary=True)] * (
        2 if private else 5
    )
    steps += [Release("gram", _gram_vectors, _whitened, 0.13, preliminary=True, slack=None)] * private
    steps += [step for done in range(rounds) for step in (*(LOSSES if done in pauses else ()), gradient)]
    thresholds = Release(
        "class-shares",
        _share_vectors,
        _thresholds,
        lambda task: 0.05 * bool(task.classes),
        slack=2.0,
    )
    return steps + [thresholds] * (4 * private)


def _serves(task: Task, recipe: Recipe) -> bool:
    """Noise blunts a denoiser so much that it adds nothing to any other shared expert."""
    others = (one for one in recipe.experts.values() if one is not SHARING)
    return bool(task.label or not recipe.privacy or not any(one.serves(task, recipe) for one in others))


SHARING = Sharing(TaskNetwork, _start, _schedule, _serves)
