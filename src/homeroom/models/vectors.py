"""A vector for each row. Every shared model is fitted from sums of these, and the gate does the summing.

A row's vector has named parts, each a (rows, ...) array, an `Outer` or `Marks`.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

Sums = dict[str, np.ndarray]
Vectors = Mapping[str, Any]


class Outer(NamedTuple):
    """Each row's outer product, which is never formed. A dense layer's gradient is one, and so is a scatter."""

    left: np.ndarray  # (rows, ..., a)
    right: np.ndarray  # (rows, ..., b)


class Marks(NamedTuple):
    """Groups of slots side by side. In each group a row has a value in one slot and 0 in the others."""

    slots: np.ndarray  # (rows, groups)
    values: np.ndarray  # (rows, groups)
    widths: np.ndarray  # (groups,)


def squares(part: Any) -> np.ndarray:
    """(rows,) squared Euclidean norms."""
    if isinstance(part, Outer):
        return _over_rest(_along_last(part.left) * _along_last(part.right))
    part = part.values if isinstance(part, Marks) else part
    return _over_rest(_along_last(part) if part.ndim > 1 else part**2)


def norms(vectors: Vectors) -> np.ndarray:
    return np.sqrt(np.add.reduce([squares(part) for part in vectors.values()]))


def weighted_sum(part: Any, weights: np.ndarray) -> np.ndarray:
    if isinstance(part, Outer):
        left = np.moveaxis(part.left, 0, -1)
        return left @ (np.moveaxis(part.right, 0, -1) * weights.astype(left.dtype)).mT
    if isinstance(part, Marks):
        places, terms = part.slots + np.cumsum(part.widths) - part.widths, part.values * weights[:, None]
        return np.bincount(places.ravel(), terms.ravel(), part.widths.sum()).astype(float)
    return np.moveaxis(part, 0, -1) @ weights.astype(part.dtype)


def summed(vectors: Vectors, bound: float = np.inf) -> Sums:
    """For fitting within a room, which needs no gate. A row that is longer than `bound` is shortened to it."""
    first = next(iter(vectors.values()))
    rows = len(first[0] if isinstance(first, tuple) else first)
    weights = 1 / np.maximum(norms(vectors) / bound, 1) if bound < np.inf else np.ones(rows)
    return {name: weighted_sum(part, weights) for name, part in vectors.items()}


def added(parts: Iterable[Sums]) -> Sums:
    total = Sums()
    for sums in parts:
        total |= {name: total[name] + value if name in total else value.astype(float) for name, value in sums.items()}
    return total


def under(prefix: str, parts: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{name}": part for name, part in parts.items()}


def within(prefix: str, sums: Mapping[str, np.ndarray]) -> Sums:
    """Undo `under`."""
    return {name.removeprefix(f"{prefix}/"): part for name, part in sums.items() if name.startswith(f"{prefix}/")}


def _along_last(array: np.ndarray) -> np.ndarray:
    """The sums of squares. BLAS is the faster on long rows that lie together in memory."""
    is_long = array.shape[-1] >= 64 and array.strides[-1] == array.itemsize
    return np.vecdot(array, array) if is_long else np.einsum("...i,...i", array, array)


def _over_rest(array: np.ndarray) -> np.ndarray:
    return array.sum(axis=tuple(range(1, array.ndim)), dtype=float)
