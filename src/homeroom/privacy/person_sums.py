"""The sum of each person's rows, and its norm. It is formed only where that is the cheaper way to the norm."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from homeroom.models.vectors import Marks, Outer, squares, weighted_sum


class ByPerson(NamedTuple):
    """One part of each person's sum."""

    squares: np.ndarray  # (people,) of the norms
    total: Callable[[np.ndarray], np.ndarray]  # over the people, each times a scale


def by_person(part: Any, factors: np.ndarray, places: np.ndarray, count: int) -> ByPerson:
    """Of rows times their `factors`. `places` ascend, and say which of so many people each row is of."""

    def by_row(scales: np.ndarray) -> np.ndarray:
        return weighted_sum(part, factors * scales[places])

    found = np.zeros(count)
    if not len(places):
        return ByPerson(found, by_row)
    if isinstance(part, Marks):
        for slots, values, width in zip(part.slots.T, part.values.T, part.widths, strict=True):
            found += squares(np.bincount(places * width + slots, values * factors, count * width).reshape(count, width))
        return ByPerson(found, by_row)
    if not isinstance(part, Outer):
        firsts = np.flatnonzero(np.diff(places, prepend=-1))
        found[places[firsts]] = squares(np.add.reduceat(part.reshape(len(places), -1) * factors[:, None], firsts))
        return ByPerson(found, by_row)

    # A head that none of these rows teaches has columns of zeros.
    used = part.right.any(axis=0) if part.right.ndim == 2 else np.ones(part.right.shape[-1], bool)
    narrow, formed = part if used.all() else Outer(part.left, part.right[:, used]), []
    for people, left, right in _dealt_out(narrow, factors, places):
        (rows, a), b = left.shape[-2:], right.shape[-1]
        if a * b < rows * (a + b):
            formed.append((people, sums := right.mT @ left))
            found[people] = squares(sums)
        else:  # ‖Σ l ⊗ r‖² is the sum of (l · l′)(r · r′) over all pairs of a person's rows.
            found[people] = ((left @ left.mT) * (right @ right.mT)).reshape(len(people), -1).sum(axis=1, dtype=float)

    def total(scales: np.ndarray) -> np.ndarray:
        whole = np.zeros((*part.left.shape[1:], len(used)), np.result_type(*part))
        if sum(len(own) for own, _ in formed) < np.count_nonzero(np.bincount(places)):
            whole[..., used] = weighted_sum(narrow, factors * scales[places])
        else:
            for own, sums in formed:
                whole[..., used] += np.tensordot(scales[own].astype(whole.dtype), sums, 1).mT
        return whole

    return ByPerson(found, total)


def _dealt_out(part: Outer, factors: np.ndarray, places: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """People with about as many rows as each other, and both sides as (people, ..., their rows, any)."""
    sizes = np.bincount(places)
    firsts, kinds = np.cumsum(sizes) - sizes, np.frexp(sizes)[1]  # from 2ᵏ⁻¹ rows to under 2ᵏ
    for kind in np.unique(kinds[sizes > 0]):
        people = np.flatnonzero(kinds == kind)
        turns, own = np.arange(sizes[people].max()), sizes[people, None]
        rows = firsts[people, None] + np.minimum(turns, own - 1)
        is_all = own.sum() == rows.size == len(places)  # and then they need no copy
        left, right = (
            np.moveaxis(side.reshape(*rows.shape, *side.shape[1:]) if is_all else side[rows], 1, -2) for side in part
        )
        scales = (factors[rows] * (turns < own)).astype(right.dtype)
        yield people, left, right * np.expand_dims(scales, (*range(1, right.ndim - 2), -1))
