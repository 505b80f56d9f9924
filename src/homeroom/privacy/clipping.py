"""Summing rows' vectors so that no unit moves the sum by more than a bound, whatever the vectors are."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from homeroom.cores import side_by_side
from homeroom.models.vectors import Marks, Outer, Sums, Vectors, added, squares, under, weighted_sum

NORMS = "@norms"  # two sums over people: of 1, and of tanh(log(norm / bound)), which is 0 at their smoothed median
_NORMS_WEIGHT = 0.1
_MARGIN = 1.002  # sums are rounded to 32 bits, and one more row changes how all the others are rounded
_CANCELLING = 1e-4  # bounds the rounding of a unit's squared norm, as a share of the square of its rows' norms


class Weighted(NamedTuple):
    """Vectors whose rows count for less. A unit's mean weight scales its bound, so clipping cannot undo it."""

    vectors: Vectors
    weights: np.ndarray  # (rows,) from 0 to 1


@dataclass(frozen=True)
class Source:
    """One task's rows. A row's vector must owe nothing to other units' rows, or the guarantee is void."""

    vectors: Callable[[slice], Vectors | Weighted]  # of these rows; shapes must not depend on the rows
    factors: np.ndarray  # (rows,) a unit's vector is the sum of its rows' vectors times these
    people: np.ndarray | None = None  # (rows,) ascending, and the same in every task; None where each row is a unit


def clipped_sum(sources: Mapping[str, Source], bound: float, chunk: int) -> Sums:
    """Sums by task and part. A person's vector, over all tasks, is clipped once. About `chunk` rows go at a time."""
    return added(side_by_side(partial(_of_chunk, sources, bound), list(_chunks(sources, chunk))))


def _chunks(sources: Mapping[str, Source], size: int) -> Iterator[dict[str, slice]]:
    """Each holds all the rows of its units."""
    people = {task: one.people for task, one in sources.items() if one.people is not None}
    for task in (task for task in sources if task not in people):
        yield from ({task: slice(row, row + size)} for row in range(0, max(len(sources[task].factors), 1), size))
    if any(np.any(np.diff(own) < 0) for own in people.values()):
        raise ValueError("rows must be in the order of their people")
    starts = dict.fromkeys(people, 0)
    while people:
        ahead = [
            max(own[starts[task] + size], own[starts[task]] + 1)
            for task, own in people.items()
            if starts[task] + size < len(own)
        ]
        ends = {task: int(np.searchsorted(own, min(ahead))) if ahead else len(own) for task, own in people.items()}
        yield {task: slice(starts[task], ends[task]) for task in people}
        starts, people = ends, people if ahead else {}


class _Block(NamedTuple):
    vectors: Vectors
    factors: np.ndarray  # (rows,) with the weights
    shares: np.ndarray  # (rows,) without them
    norms: np.ndarray  # (rows,)


def _of_chunk(sources: Mapping[str, Source], bound: float, chunk: dict[str, slice]) -> Sums:
    blocks = {task: _block(sources[task], rows) for task, rows in chunk.items()}
    people = {task: own[rows] for task, rows in chunk.items() if (own := sources[task].people) is not None}
    if people:
        scales, sums = _of_people(blocks, people, bound)
    else:
        scales, sums = {task: 1 / np.maximum(b.shares * b.norms * _MARGIN / bound, 1) for task, b in blocks.items()}, {}
    for task, block in blocks.items():
        weights = block.factors * scales[task]
        sums |= under(task, {name: weighted_sum(part, weights) for name, part in block.vectors.items()})
    return sums


def _block(source: Source, rows: slice) -> _Block:
    """A row that is not finite counts for nothing, since it would show through any noise."""
    shares = np.abs(source.factors[rows])
    with np.errstate(all="ignore"):
        found = source.vectors(rows)
        vectors, weights = found if isinstance(found, Weighted) else (found, np.ones(len(shares)))
        vectors = {name: _floating(part) for name, part in vectors.items()}
        norms = np.sqrt(sum(map(squares, vectors.values()), np.zeros(len(shares))))
    if not (sound := norms < 1e15).all():
        vectors, norms = {name: _only(part, sound) for name, part in vectors.items()}, np.where(sound, norms, 0)
    return _Block(vectors, shares * np.nan_to_num(weights).clip(0, 1), shares, norms)


def _floating(part: Any) -> Any:
    """Squares of integers wrap around, and those of 16 bits are too coarse."""
    if isinstance(part, Outer):
        return Outer(*map(_floating, part))
    if isinstance(part, Marks):  # a slot beyond its group could meet the next group's
        return Marks(part.slots.clip(0, part.widths - 1), _floating(part.values), part.widths)
    part = np.asarray(part)
    return part if part.dtype in (np.float32, np.float64) else part.astype(float)


def _only(part: Any, rows: np.ndarray) -> Any:
    if isinstance(part, Outer):
        return Outer(*(_only(side, rows) for side in part))
    if isinstance(part, Marks):
        return part._replace(values=_only(part.values, rows))
    return np.where(rows, part.T, 0).T


def _of_people(blocks: dict[str, _Block], people: dict[str, np.ndarray], bound: float) -> tuple[Sums, Sums]:
    """For each task what its rows are scaled by, and the sums from which the next bound is set."""
    everyone = np.unique(np.concatenate(list(people.values())))
    places = {task: np.searchsorted(everyone, own) for task, own in people.items()}
    square, weight, share = np.zeros((3, len(everyone)))
    for task, block in blocks.items():
        by_person = partial(np.bincount, places[task], minlength=len(everyone))
        square += _CANCELLING * by_person(block.factors * block.norms) ** 2
        weight, share = weight + by_person(block.factors), share + by_person(block.shares)
        for part in block.vectors.values() if len(block.factors) else ():
            square += _squares_of_sums(part, block.factors, places[task], len(everyone))
    lengths = np.sqrt(square.clip(0)) * share / np.maximum(weight, 1e-300) / bound
    scales = 1 / np.maximum(lengths * _MARGIN / np.sqrt(1 - 2 * _NORMS_WEIGHT**2), 1)
    logs = np.log(lengths[lengths > 0])
    norms = bound * _NORMS_WEIGHT * np.array([len(logs), np.tanh(logs).sum()])
    return {task: scales[places[task]] for task in blocks}, {NORMS: norms}


def _squares_of_sums(part: Any, factors: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    """(count,) the squared norm of each person's sum."""
    if isinstance(part, Marks):
        found = np.zeros(count)
        for slots, values, width in zip(part.slots.T, part.values.T, part.widths, strict=True):
            found += squares(np.bincount(places * width + slots, values * factors, count * width).reshape(count, width))
        return found
    if not isinstance(part, Outer):
        firsts = np.flatnonzero(np.diff(places, prepend=-1))
        sums = np.add.reduceat(part.reshape(len(places), -1) * factors[:, None], firsts)
        return np.bincount(places[firsts], squares(sums), count)
    turns = np.arange(len(places)) - np.searchsorted(places, places)
    rows, scales = np.zeros((count, turns.max() + 1), np.intp), np.zeros((count, turns.max() + 1), part.right.dtype)
    rows[places, turns], scales[places, turns] = np.arange(len(places)), factors
    # Where everyone has equally many rows, they need no copy.
    sides = (side.reshape(*rows.shape, *side.shape[1:]) if rows.size == len(places) else side[rows] for side in part)
    left, right = (np.moveaxis(side, 1, -2) for side in sides)  # (people, ..., their rows, any)
    right = right * np.expand_dims(scales, (*range(1, right.ndim - 2), -1))
    a, b = left.shape[-1], right.shape[-1]
    if a * b < rows.shape[1] * (a + b):
        return squares(right.mT @ left)
    # ‖Σ l ⊗ r‖² is the sum of (l · l′)(r · r′) over all pairs of a person's rows.
    return ((left @ left.mT) * (right @ right.mT)).reshape(count, -1).sum(axis=1, dtype=float)


def median_norm(total: Sums, noise: float) -> tuple[float, float]:
    """The log of the people's median norm over the bound, and its variance, from a private total."""
    count, signs = total[NORMS]
    count = max(count, noise)
    return float(np.arctanh(np.clip(signs / count, -0.9, 0.9))), (noise / count) ** 2
