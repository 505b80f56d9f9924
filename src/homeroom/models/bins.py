"""Quantiles of each column from three noisy histograms that zoom in."""

from dataclasses import dataclass, replace

import numpy as np

from homeroom.models.shrinkage import reliability
from homeroom.models.vectors import Marks, Sums, Vectors

ZOOMS = 3
LEVELS = np.linspace(0, 1, 65)
_POWERS = 2.0 ** np.arange(-24, 45)
_BY_EXPONENT = np.concatenate([-_POWERS[::-1], _POWERS])
_EXPONENTS = np.abs(np.arange(1 - len(_POWERS), len(_POWERS)))  # of the buckets between those; 0 around zero


@dataclass(frozen=True)
class Bins:
    edges: tuple[np.ndarray, ...]  # for each column, the edges of the next histogram
    declared: np.ndarray  # (columns,) whether the owner gave the column's range
    located: np.ndarray  # (columns,) whether its values stood out from the noise
    quantiles: np.ndarray  # (columns, LEVELS)
    classes: np.ndarray  # (classes,) rows of each class
    count: float = 0.0  # rows in all
    class_noise: float = 0.0  # the standard deviation of each of `classes`
    zooms: int = 0


def start(ranges: list[tuple[float, float] | None], classes: int) -> Bins:
    """Bins before any histogram: even over a declared range, else by sign and exponent."""
    edges = tuple(_BY_EXPONENT if ends is None else np.linspace(*ends, 17) for ends in ranges)
    declared = np.array([ends is not None for ends in ranges], dtype=bool)
    quantiles = np.array([np.interp(LEVELS, [0, 1], ends or (-1, 1)) for ends in ranges]).reshape(-1, len(LEVELS))
    return Bins(edges, declared, np.ones_like(declared), quantiles, np.zeros(classes))


def vectors(bins: Bins, values: np.ndarray, classes: np.ndarray) -> Vectors:
    """The buckets of (rows, columns) `values`, and of (rows,) `classes`, which are -1 where unknown.

    A column's buckets are: below the first edge, between each pair, above the last, and missing.
    """
    slots = np.empty((len(bins.edges) + 1, len(values)), dtype=np.intp)
    for own, edges, column in zip(slots, bins.edges, values.T, strict=False):
        own[:] = np.where(np.isnan(column), len(edges) + 1, np.searchsorted(edges, column) + (column == edges[0]))
    slots[-1], starts, entries = 1 + classes, _starts(bins), _entries(bins)
    return {"counts": Marks(slots.T, np.broadcast_to(entries[starts], slots.T.shape), np.diff([*starts, len(entries)]))}


def update(bins: Bins, total: Sums, noise: float) -> Bins:
    """Zoom in on where the counts lie. `noise` is the standard deviation of each number in `total`."""
    entries = _entries(bins)
    noise, class_noise = noise / entries[0], noise / entries[-1] / np.sqrt(bins.zooms + 1)
    parts = np.split(total["counts"] / entries, _starts(bins)[1:])
    # Every part sums to the number of rows, and one with fewer buckets does so with less noise.
    counted = np.average([part.sum() for part in parts], weights=[1 / len(part) for part in parts])
    count = max(bins.count + (counted - bins.count) / (bins.zooms + 1), 1e-9)
    classes = bins.classes + (parts[-1][1:] - bins.classes) / (bins.zooms + 1)
    buckets = int(np.clip(count / max(4 * noise, 1e-9), 6, 64))

    edges, located, quantiles = list(bins.edges), bins.located.copy(), bins.quantiles.copy()
    for column, part in enumerate(parts[:-1]):
        mass = part[1:-2]
        if bins.zooms == 0 and not bins.declared[column]:
            mass = _standing_out(mass, noise)
            located[column] = mass.sum() > max(0.4 * (count - part[-1]), 0)
            mass = _without_strays(mass)
        else:
            # Rows that the last zoom cut off are taken to lie just outside it.
            reach = 0 if bins.declared[column] and bins.zooms == 0 else np.ptp(edges[column]) / 8
            edges[column] = np.r_[edges[column][0] - reach, edges[column], edges[column][-1] + reach]
            outside = part[[0, -2]] * (part[[0, -2]] > 2.5 * noise)
            mass = np.r_[outside[0], _evened(mass, noise), outside[1]]
        if located[column] and mass.sum() > 0:
            quantiles[column] = _quantiles(edges[column], mass, LEVELS)
            edges[column] = _quantiles(edges[column], mass, np.linspace(0, 1, buckets + 1))
        else:
            edges[column] = quantiles[column, [0, -1]]
    zoomed = replace(bins, edges=tuple(edges), located=located, quantiles=quantiles)
    return replace(zoomed, classes=classes, count=float(count), class_noise=float(class_noise), zooms=bins.zooms + 1)


def _starts(bins: Bins) -> np.ndarray:
    return np.cumsum([0, *(len(edges) + 2 for edges in bins.edges)])


def _entries(bins: Bins) -> np.ndarray:
    """What a row adds to a bucket, so that its norm is 1. Classes get more, since a rare one must still be counted."""
    columns = len(bins.edges)
    emphasis = max(1, columns / 4) if len(bins.classes) else 1
    return np.sqrt(np.r_[np.ones(_starts(bins)[-1]), np.full(1 + len(bins.classes), emphasis)] / (columns + emphasis))


def _standing_out(counts: np.ndarray, noise: float) -> np.ndarray:
    """The counts of buckets that stand four deviations above the noise, alone or with their neighbours."""
    kept = counts > 4 * noise
    for width in (2, 4):
        # Buckets that are already kept lend nothing, or their neighbours' noise would always pass with them.
        high = np.convolve(counts * ~kept, np.ones(width), "valid") > 4 * noise * np.sqrt(width)
        kept |= (np.convolve(high, np.ones(width)) > 0) & (counts > 1.5 * noise)
    # Among so many buckets one passes by chance now and then, and at a wild exponent it would flatten the column.
    # So a doubtful one must be near a sure one, in either sign.
    sure = _EXPONENTS[(counts > 5.5 * noise) | (counts == counts.max())]
    near = (sure.max() + 2 >= _EXPONENTS) & ((sure.min() - 4 <= _EXPONENTS) | (_EXPONENTS == 0))
    return counts * (kept & near)


def _without_strays(mass: np.ndarray) -> np.ndarray:
    """Counts by exponent, less a minority that is 16 times larger or smaller than the rest, as in another unit.

    It would set the column's scale, and squeeze every other room's values into one piece. A thin tail does not, and
    zero has no unit.
    """
    sized = mass * (_EXPONENTS > 0)
    if not sized.any():
        return mass
    low, middle, high = np.quantile(_EXPONENTS, [0.25, 0.5, 0.75], weights=sized, method="inverted_cdf")
    low, high = max(low, middle - 3), min(high, middle + 3)  # a large room may reach a quartile by itself
    for strays in (high + 4 < _EXPONENTS, (low - 4 > _EXPONENTS) & (_EXPONENTS > 0)):
        if mass[strays].sum() > 0.04 * mass.sum():
            mass = mass * ~strays
    return mass


def _evened(counts: np.ndarray, noise: float) -> np.ndarray:
    """Counts that were expected to be equal, shrunk toward that by as much as the noise explains."""
    trust = reliability(counts.var() - noise**2, noise**2)
    counts = counts.mean() + trust * (counts - counts.mean())
    # Where most buckets are empty, one that noise lifts would stretch the column over all of them.
    filled = counts > 2 * noise * trust**2
    sparse = np.mean(filled) < 0.5
    return counts * (counts > 3.5 * noise * trust**2 if sparse else filled)


def _quantiles(edges: np.ndarray, mass: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Quantiles of mass spread evenly within each bucket. None falls in an empty bucket."""
    full = np.flatnonzero(mass > 0)
    share = mass[full] / mass[full].sum()
    ends = np.cumsum(share)
    bucket = np.minimum(np.searchsorted(ends, levels), len(full) - 1)
    within = np.clip(1 - (ends[bucket] - levels) / share[bucket], 0, 1)
    return np.maximum.accumulate(edges[full[bucket]] + within * np.diff(edges)[full[bucket]])
