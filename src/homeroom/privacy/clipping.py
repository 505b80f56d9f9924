"""Summing rows' vectors so that no unit moves the sum by more than a bound, whatever the vectors are."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from homeroom.cores import side_by_side
from homeroom.models.vectors import Marks, Outer, Sums, Vectors, added, squares, under, weighted_sum
from homeroom.privacy.person_sums import ByPerson, by_person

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
        return _of_people(blocks, people, bound)
    sums = Sums()
    for task, block in blocks.items():
        weights = block.factors / np.maximum(block.shares * block.norms * _MARGIN / bound, 1)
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


def _of_people(blocks: dict[str, _Block], people: dict[str, np.ndarray], bound: float) -> Sums:
    """With the sums from which the next bound is set."""
    everyone = np.unique(np.concatenate(list(people.values())))
    (square, weight, share), parts = np.zeros((3, len(everyone))), dict[str, ByPerson]()
    for task, block in blocks.items():
        places = np.searchsorted(everyone, people[task])
        added_up = partial(np.bincount, places, minlength=len(everyone))
        square += _CANCELLING * added_up(block.factors * block.norms) ** 2
        weight, share = weight + added_up(block.factors), share + added_up(block.shares)
        own = {name: by_person(part, block.factors, places, len(everyone)) for name, part in block.vectors.items()}
        parts |= under(task, own)
    square = sum((part.squares for part in parts.values()), square)
    lengths = np.sqrt(square.clip(0)) * share / np.maximum(weight, 1e-300) / bound
    scales = 1 / np.maximum(lengths * _MARGIN / np.sqrt(1 - 2 * _NORMS_WEIGHT**2), 1)
    logs = np.log(lengths[lengths > 0])
    norms = bound * _NORMS_WEIGHT * np.array([len(logs), np.tanh(logs).sum()])
    return {NORMS: norms} | {name: part.total(scales) for name, part in parts.items()}


def median_norm(total: Sums, noise: float) -> tuple[float, float]:
    """The log of the people's median norm over the bound, and its variance, from a private total."""
    count, signs = total[NORMS]
    count = max(count, noise)
    return float(np.arctanh(np.clip(signs / count, -0.9, 0.9))), (noise / count) ** 2
