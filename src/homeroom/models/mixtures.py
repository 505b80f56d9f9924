"""Gaussian mixtures over standardised rows, fitted by EM from sums.

Each component sums its rows in its own whitened coordinates. There every direction has unit variance, so a fixed
amount of noise costs a narrow direction no more than a wide one, and each pass refines the last.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from homeroom.models.shrinkage import reliability
from homeroom.models.vectors import Outer, Sums, Vectors

FLOOR = 1e-3  # the least variance in any direction, in standardised units
_COUNT, _MEAN = 0.25, 0.4  # how much of a row's unit norm goes to its count and its offset; the rest is its scatter
_REACH = 1.5  # an ordinary row's squared distance from its component, for each column
_FAINT = -30  # the log of a share that adds nothing; smaller ones would underflow, which is slow
_RESIZING = 0.1  # the variance of the factor by which a pass truly changes a component's size


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, columns)
    covariances: np.ndarray  # (components, columns, columns)
    evidence: np.ndarray  # (components,) how many noiseless rows each covariance is worth

    @cached_property
    def roots(self) -> np.ndarray:
        return np.linalg.cholesky(self.covariances)

    @cached_property
    def whiteners(self) -> np.ndarray:
        """(components, columns, columns): an offset from the mean, times this, has unit covariance."""
        return np.linalg.inv(self.roots).mT

    @cached_property
    def affine(self) -> np.ndarray:
        """(components * columns, columns + 1) what a row and 1 multiply to give its whitened offsets."""
        turns = self.whiteners.mT
        return np.concatenate([turns, -turns @ self.means[:, :, None]], axis=2).reshape(-1, turns.shape[2] + 1)

    @cached_property
    def peaks(self) -> np.ndarray:
        """(components,) the log of each one's weight times its greatest density."""
        return np.log(self.weights) - np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)

    @cached_property
    def conditionals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What turns a whitened offset into each value's z-score given the others, over √2; then log 1/σ of those, as
        (components, columns, 1), and σ, as (columns, components)."""
        precisions = np.linalg.norm(self.whiteners, axis=2, keepdims=True)
        found = self.whiteners / precisions / 2**0.5, np.log(precisions), 1 / precisions[:, :, 0].T
        return found[0].astype(np.float32), found[1].astype(np.float32), found[2].astype(np.float32)


def standard(columns: int) -> Mixture:
    return Mixture(np.ones(1), np.zeros((1, columns)), np.eye(columns)[None], np.zeros(1))


def grown(gaussian: Mixture, centres: np.ndarray) -> Mixture:
    """A component at each centre, with the covariance of the one-component `gaussian`."""
    count = len(centres)
    return Mixture(np.full(count, 1 / count), centres, np.repeat(gaussian.covariances, count, 0), np.zeros(count))


def whitened(mixture: Mixture, z: np.ndarray) -> np.ndarray:
    """(components, rows, columns) offsets. A missing value is taken to be what the row's other values suggest."""
    (count, columns), missing = mixture.means.shape, np.isnan(z)
    # Rows lie along the last axis in memory, since NumPy is slow along a short one.
    points = np.ones((columns + 1, len(z)), z.dtype)
    points[:-1] = z.T
    if not missing.any():
        return (mixture.affine.astype(z.dtype, copy=False) @ points).reshape(count, columns, len(z)).mT
    points[:-1][missing.T], gaps = 0, missing.any(axis=1)
    offsets = (mixture.affine.astype(z.dtype, copy=False) @ points).reshape(count, columns, len(z)).mT
    free, centred = missing[gaps], z[gaps] - mixture.means[:, None]
    offsets[:, gaps] = _shortest(np.where(free, 0, centred) @ mixture.whiteners, free, mixture.whiteners)
    return offsets


def _shortest(offsets: np.ndarray, free: np.ndarray, whiteners: np.ndarray) -> np.ndarray:
    """Shorten each offset along its `free` columns by conjugate gradients: exact for up to 12 of them."""
    direction, last = np.zeros_like(offsets), np.ones((*offsets.shape[:2], 1))
    for step in range(min(12, free.sum(axis=1).max())):
        slope = -(offsets @ whiteners.mT) * (free & (free.sum(axis=1, keepdims=True) > step))
        steepness = np.sum(slope**2, axis=2, keepdims=True)
        direction, last = slope + steepness / last * direction, steepness + 1e-30
        move = direction @ whiteners
        offsets = offsets + steepness / (np.sum(move**2, axis=2, keepdims=True) + 1e-30) * move
    return offsets


def surprise(mixture: Mixture, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(rows,) minus the log of the density, and (rows, columns) the same for each value given the row's others.

    Both are up to a constant. The second is half a squared z-score where one component explains the row.
    """
    offsets, (directions, log_precisions, deviations) = whitened(mixture, z).mT, mixture.conditionals
    logs = _logs(mixture, np.einsum("kcr,kcr->kr", offsets, offsets))
    logs -= (best := logs.max(axis=0))
    shares = np.exp(np.maximum(logs, _FAINT))
    # Near the best component's, the logs are small enough for 32 bits, in which `exp` is several times faster.
    terms = directions @ offsets.astype(np.float32, copy=False)
    terms *= terms
    terms += logs.astype(np.float32, copy=False)[:, None]
    terms -= log_precisions
    terms -= (most := terms.max(axis=0))
    without_value = np.exp(np.maximum(terms, _FAINT, out=terms), out=terms).sum(axis=0)
    return -best - np.log(shares.sum(axis=0)), (most + np.log(without_value / (deviations @ shares))).T


def _logs(mixture: Mixture, squares: np.ndarray) -> np.ndarray:
    """(components, rows) log of weight times density, from squared distances."""
    return mixture.peaks[:, None].astype(squares.dtype) - squares / 2


def without(mixture: Mixture, sums: Sums, rows: float) -> Mixture:
    """Roughly the mixture that its `rows` would have given without those that made `sums`."""
    columns = mixture.means.shape[1]
    counts = np.maximum(mixture.weights * rows, sums["counts"] / _COUNT + columns / 2 + 1)
    rest = {
        "counts": _COUNT * counts - sums["counts"],
        "offsets": -sums["offsets"],
        "scatters": counts[:, None, None] * np.eye(columns) / (_REACH * columns) - sums["scatters"],
    }
    return replace(update(mixture, rest, 0.0), evidence=mixture.evidence)


def vectors(mixture: Mixture, z: np.ndarray, scales: np.ndarray | float = 1.0) -> Vectors:
    """The E step: each row's count, offset and scatter in each component, times its responsibility and its scale."""
    (offsets, _, shares), reach = _expected(mixture, z), _REACH * z.shape[1]
    shares = (shares * scales).astype(z.dtype)
    weighted, offsets = np.moveaxis(offsets * (shares / reach)[:, :, None], 1, 0), np.moveaxis(offsets, 1, 0)
    return {"counts": _COUNT * shares.T, "offsets": _MEAN * reach**0.5 * weighted, "scatters": Outer(weighted, offsets)}


def sums(mixture: Mixture, z: np.ndarray, bound: float) -> Sums:
    """Of those vectors, each shortened to `bound`. A room's own fits need no gate, and so never form them."""
    (offsets, squares, shares), reach = _expected(mixture, z), _REACH * z.shape[1]
    squares /= reach
    lengths = np.sqrt(np.einsum("kr,kr,kr->r", shares, shares, _COUNT**2 + squares * (_MEAN**2 + squares), dtype=float))
    shares /= np.maximum(lengths / bound, 1).astype(z.dtype)
    offsets, roots = offsets.mT, np.sqrt(shares / reach)
    offsets *= roots[:, None]
    found = {"offsets": _MEAN * reach**0.5 * (offsets @ roots[:, :, None])[:, :, 0], "scatters": offsets @ offsets.mT}
    return found | {"counts": _COUNT * shares.sum(axis=1)}


def _expected(mixture: Mixture, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The whitened offsets, and (components, rows) their squared lengths and the responsibilities."""
    offsets = whitened(mixture, z)
    logs = _logs(mixture, squares := np.einsum("krc,krc->kr", offsets, offsets))
    shares = np.exp(np.maximum(logs - logs.max(axis=0), _FAINT))
    return offsets, squares, shares / shares.sum(axis=0)


def update(
    mixture: Mixture, total: Sums, noise: float, prior: float | np.ndarray = 1.0, mean_prior: float = 1.0
) -> Mixture:
    """The M step. A change is trusted only as far as noise cannot explain it.

    The old covariances count as `prior` rows, and the old means as `mean_prior`.
    """
    columns = mixture.means.shape[1]
    reach = _REACH * columns
    counts = np.maximum(total["counts"] / _COUNT, noise / _COUNT + 1e-6)
    mean_noise = noise * np.sqrt(reach) / _MEAN / counts
    scatter_noise = noise * reach / np.sqrt(2) / counts

    shifts = total["offsets"] * np.sqrt(reach) / _MEAN / counts[:, None]
    scatters = (total["scatters"] + total["scatters"].mT) * reach / 2 / counts[:, None, None]
    moved = shifts * (_trust(shifts, mean_noise) * reliability(counts, mean_prior))[:, None]
    scatters = scatters - shifts[:, :, None] * moved[:, None] - moved[:, :, None] * (shifts - moved)[:, None]
    usual = (_sizes(scatters, scatter_noise, counts)[:, None, None] if noise else 1) * np.eye(columns)
    change = scatters - usual
    trust = _trust(change.reshape(len(counts), -1), scatter_noise * np.sqrt(1 + 1 / columns))
    trust *= reliability(counts, prior)
    # Noise spreads the eigenvalues, and one that is too small by chance would make every row look strange.
    least = np.clip(1.5 * trust * scatter_noise * np.sqrt(columns), 0.01, 0.7)[:, None]
    covariances = mixture.roots @ _bounded(usual + trust[:, None, None] * change, least, np.inf) @ mixture.roots.mT
    return Mixture(
        weights=(counts + 1) / (counts + 1).sum(),
        means=mixture.means + np.einsum("kij,kj->ki", mixture.roots, moved),
        covariances=_bounded(covariances, np.full_like(least, FLOOR), 1e4),
        evidence=1 / (1 / counts + scatter_noise**2),
    )


def _bounded(matrices: np.ndarray, least: np.ndarray, most: float) -> np.ndarray:
    """Symmetric matrices with their eigenvalues clipped. A tenth of that work often shows that none needs to be."""
    if np.trace(matrices, axis1=1, axis2=2).max() < most:
        with suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(matrices - least[:, :, None] * np.eye(matrices.shape[1]))
            return (matrices + matrices.mT) / 2
    spectrum, axes = np.linalg.eigh(matrices)
    return (axes * spectrum.clip(least, most)[:, None]) @ axes.mT


def _sizes(scatters: np.ndarray, noise: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(components,) each one's mean variance. One number stands out from noise that hides the rest of its scatter."""
    columns = scatters.shape[1]
    trust = reliability(_RESIZING, 2 * noise**2 / columns + 2 / counts)
    return np.maximum(1 + (np.trace(scatters, axis1=1, axis2=2) / columns - 1) * trust, 0.2)


def _trust(changes: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """(components,) the share of each change's energy that noise does not explain."""
    return reliability(np.mean(changes**2, axis=1) - noise**2, noise**2)
