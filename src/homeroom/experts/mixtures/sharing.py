"""Mixtures learnt together: a global Gaussian, K-means, then EM."""

from dataclasses import dataclass, replace

import numpy as np

from homeroom.campus.schema import Task
from homeroom.experts.mixtures import mean_shift
from homeroom.experts.mixtures.mean_shift import MeanShift
from homeroom.federation.recipe import Recipe
from homeroom.federation.release import Known, Release, Sharing
from homeroom.federation.rows import Rows
from homeroom.models import kmeans, mixtures
from homeroom.models.encoder import Encoder
from homeroom.models.features import dimensions
from homeroom.models.mixtures import Mixture
from homeroom.models.shrinkage import reliability
from homeroom.models.vectors import Outer, Sums, Vectors, under, within

_WIDEST = 128  # dimensions; a covariance's cost grows with their cube
_SIZES = (8, 3, 20)  # of the mixtures; under privacy only the first, since several would divide the budget
_DIVISIBLE = 6.6  # with fewer units than this · noise · dimensions^1.5, every pass refines the global Gaussian
_FEW_INCIDENTS = 20  # deviations of the noise on their count; so few give only a mean shift


@dataclass(frozen=True)
class SharedMixtures:
    gaussian: Mixture  # over all normal rows
    mixtures: tuple[Mixture, ...]  # none, where rooms are to grow their own from the Gaussian
    incidents: Mixture | MeanShift


def applies(task: Task) -> bool:
    return task.kind == "anomaly" and 0 < dimensions(task) <= _WIDEST


def incident_count(encoder: Encoder, state: SharedMixtures) -> tuple[float, float]:
    """The number of known incidents, and its standard deviation. The bins count them only in a task with a label."""
    found = encoder.bins
    if not isinstance(state.incidents, MeanShift):
        return (float(found.classes[1]), found.class_noise) if encoder.outputs else (state.incidents.evidence[0], 0.0)
    count, noise = mean_shift.counted(state.incidents)
    weight = float(reliability(noise**2, found.class_noise**2)) if encoder.outputs else 0.0
    return count + weight * (found.classes[1:].sum() - count), noise * (1 - weight) ** 0.5


def _sizes(encoder: Encoder) -> tuple[int, ...]:
    """Each room's devices have regimes of their own, which it grows better from a Gaussian than from noisy ones."""
    if not encoder.noise:
        return _SIZES
    is_clear = encoder.bins.count > _DIVISIBLE * encoder.noise * dimensions(encoder.task) ** 1.5
    return _SIZES[:1] if is_clear and not encoder.task.time else ()


def _start(encoder: Encoder, recipe: Recipe) -> SharedMixtures:
    columns, found, rng = dimensions(encoder.task), encoder.bins, np.random.default_rng(recipe.training.seed)
    gaussian, sizes = mixtures.standard(columns), _sizes(encoder)
    few = encoder.noise and found.classes[1:].sum() < _FEW_INCIDENTS * found.class_noise
    grown = tuple(mixtures.grown(gaussian, kmeans.start(size, columns, rng)) for size in sizes)
    return SharedMixtures(gaussian, grown, mean_shift.start(columns) if few else gaussian)


def _points(known: Known[SharedMixtures], rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Each row's point, and 1 where it is normal."""
    z = known.encoder.points(rows.features)
    return z.astype(np.float32), 1.0 * ~rows.features.incidents


def _gaussian_vectors(known: Known[SharedMixtures], rows: Rows) -> Vectors:
    return mixtures.vectors(known.state.gaussian, *_points(known, rows))


def _gaussian(known: Known[SharedMixtures], total: Sums, noise: float) -> SharedMixtures:
    state, gaussian = known.state, mixtures.update(known.state.gaussian, total, noise)
    incidents = state.incidents if isinstance(state.incidents, MeanShift) else gaussian
    grown = tuple(mixtures.grown(gaussian, one.means) for one in state.mixtures)
    return replace(state, gaussian=gaussian, mixtures=grown, incidents=incidents)


def _centre_vectors(known: Known[SharedMixtures], rows: Rows) -> Vectors:
    if not (sizes := known.state.mixtures):
        return _gaussian_vectors(known, rows)
    z, normal = _points(known, rows)
    parts = (kmeans.vectors(one.means, z)["offsets"] for one in sizes)
    scales = (normal / len(sizes) ** 0.5).astype(np.float32)[:, None]
    return {f"{size}/offsets": Outer(part.left * scales, part.right) for size, part in enumerate(parts)}


def _centres(known: Known[SharedMixtures], total: Sums, noise: float) -> SharedMixtures:
    if not (sizes := known.state.mixtures):
        return _gaussian(known, total, noise)
    moved = (
        replace(one, means=kmeans.update(one.means, within(str(size), total), noise)) for size, one in enumerate(sizes)
    )
    return replace(known.state, mixtures=tuple(moved))


def _em_vectors(known: Known[SharedMixtures], rows: Rows) -> Vectors:
    """A row is either normal or an incident, so the incidents' Gaussian costs nothing more."""
    state, (z, normal), found = known.state, _points(known, rows), dict[str, object]()
    for size, mixture in enumerate(sizes := state.mixtures or (state.gaussian,)):
        found |= under(str(size), mixtures.vectors(mixture, z, normal / len(sizes) ** 0.5))
    if isinstance(state.incidents, MeanShift):
        return found | dict(mean_shift.vectors(state.gaussian, z, 1 - normal))
    return found | under("incidents", mixtures.vectors(state.incidents, z, 1 - normal))


def _em(known: Known[SharedMixtures], total: Sums, noise: float) -> SharedMixtures:
    state, columns = known.state, dimensions(known.encoder.task)
    scale = max(len(state.mixtures), 1) ** 0.5
    fitted = tuple(
        mixtures.update(
            one, {name: scale * x for name, x in within(str(size), total).items()}, scale * noise, columns / 2
        )
        for size, one in enumerate(state.mixtures or (state.gaussian,))
    )
    state = replace(state, mixtures=fitted) if state.mixtures else replace(state, gaussian=fitted[0])
    if isinstance(state.incidents, MeanShift):
        return replace(state, incidents=mean_shift.update(state.incidents, total, noise))
    return replace(state, incidents=mixtures.update(state.incidents, within("incidents", total), noise, 2 * columns))


def _schedule(recipe: Recipe) -> list[Release]:
    releases: list[Release] = [
        Release("gaussian", _gaussian_vectors, _gaussian, 0.13, preliminary=True),
        Release("centres", _centre_vectors, _centres, 0.09, preliminary=True),
        Release("mixtures", _em_vectors, _em, 0.5),
    ]
    passes = (2, 3, 4) if recipe.privacy else (3, 5, 6)
    return [release for release, count in zip(releases, passes, strict=True) for _ in range(count)]


SHARING = Sharing(SharedMixtures, _start, _schedule, lambda task, recipe: applies(task))
