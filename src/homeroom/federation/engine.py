"""Rooms' local steps, compiled by JAX, for any model that can give its layers' inputs and errors.

A room walks through its rows a block at a time, for as many blocks as it has. So it costs its own rows, and one program
serves all rooms, whatever their sizes. Only this module imports JAX, and only methods with local steps load it.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from homeroom.federation.solver import LocalSteps, Pull
from homeroom.models import gradient
from homeroom.models.sums import Sums
from homeroom.privacy.gate import Clip, Clipper, Gate

_BLOCK = 64  # rows
_GROUP = 16  # the most rooms in one call
_STRETCH = 16  # the most steps whose rows are held at once
_CORES = os.cpu_count() or 1
# JAX runs one thread's calls in turn. Starting threads anew would take longer than a few rooms' step.
_THREADS = ThreadPoolExecutor(_CORES)

Shapes = tuple[tuple[int, ...], ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Lesson:
    """One task's rows in all rooms, for one or more steps.

    `backward(layers, constants, block of rows)` gives what went into each layer and the error that came back, and must
    keep rows apart. Each one that differs by `==` is compiled anew.
    """

    backward: Callable[[list[Any], Any, Any], tuple[Sequence[Any], Sequence[Any]]] = field(metadata={"static": True})
    places: tuple[int, ...] = field(metadata={"static": True})  # of the task's layers among the model's
    gains: Any  # (task's layers,) each at most 1, applied before the noise
    constants: Any
    rows: Any  # a tree of (rows, ...) arrays
    clip: Clip
    spans: Any  # (rooms, steps, 2) the first row of each step, and the row after its last


def stored(lessons: Sequence[Lesson]) -> list[Lesson]:
    """With their rows on the device, padded to one of a few lengths, since each length needs a compilation."""
    # Samples hover about powers of two, so the lengths lie between those.
    length = 3 << (max(_BLOCK, *(len(lesson.clip.shares) for lesson in lessons)) // 3).bit_length()

    def store(array: np.ndarray) -> jax.Array:
        padded = np.zeros((length, *array.shape[1:]), jax.dtypes.canonicalize_dtype(array.dtype))
        padded[: len(array)] = array
        return jax.device_put(padded)

    return [
        replace(one, rows=jax.tree.map(store, one.rows), clip=one.clip._replace(shares=store(one.clip.shares)))
        for one in lessons
    ]


@dataclass(frozen=True)
class Engine:
    shapes: Shapes  # of the layers, in the order in which a point holds them
    scales: np.ndarray  # (layers,) what turns a room's sum into its gradient
    lessons: Callable[[range, Clipper], list[Lesson]]  # `stored`, for these of a round's steps
    gate: Gate

    def descend(self, x: np.ndarray, steps: LocalSteps, pull: Pull) -> np.ndarray:
        """(rooms, parameters) where the rooms' steps lead from `x`."""
        # A step leads to  keep · x + shift + rates · sums.
        keep = np.broadcast_to(np.float32(1 - steps.size * pull.slope), (len(x), 1))
        shift, rates = np.broadcast_to(np.float32(-steps.size * pull.offset), x.shape), -steps.size * self.scales
        if not self.gate.plan.privacy:
            for first in range(0, steps.count, _STRETCH):
                stretch = range(first, min(first + _STRETCH, steps.count))
                x = self._released(partial(_walk, self.shapes, rates), stretch, x, keep, shift)
            return x
        # Each private step is a release of its own, so its sums leave the compiled program to be charged and noised.
        rates = np.repeat(rates, np.prod(self.shapes, axis=1)).astype(np.float32)
        for step in range(steps.count):
            sums = self._released(partial(_sum, self.shapes), range(step, step + 1), x)
            x = keep * x + shift + np.multiply(rates, sums, dtype=np.float32)
        return x

    def _released(self, program: Callable[..., jax.Array], steps: range, *own: np.ndarray) -> np.ndarray:
        """(rooms, parameters): the `program`'s results once they have passed the gate. `own` are (rooms, ...)."""
        rooms = len(own[0])
        size = min(_GROUP, -(-rooms // _CORES))

        def contribute(clip: Clipper) -> Sums:
            lessons, results = self.lessons(steps, clip), np.empty(own[0].shape, np.float32)

            def run(first: int) -> None:
                # The last group reaches back to be as large as the others, and skips the rooms that it has in common.
                skipped = max(first + size - rooms, 0)
                group = slice(first - skipped, first + size)
                spanned = [replace(lesson, spans=lesson.spans[group]) for lesson in lessons]
                found = program(skipped, spanned, *(array[group] for array in own))
                results[first : first + size] = np.asarray(found)[skipped:]

            list(_THREADS.map(run, range(0, rooms, size)))
            return {"rooms": results}

        return self.gate.apart("gradient", [contribute])[0]["rooms"]


@partial(jax.jit, static_argnums=0)
def _walk(shapes: Shapes, rates: Any, skipped: int, lessons: list[Lesson], x: Any, keep: Any, shift: Any) -> jax.Array:
    """The points of a group's rooms after all steps of the `lessons`."""

    def of_room(room: Any) -> list[Any]:
        shifts = _layers(shapes, shift[room])

        def step(index: Any, layers: list[Any]) -> list[Any]:
            pulled = [keep[room] * layer + part for layer, part in zip(layers, shifts, strict=True)]
            return _plus_sums(pulled, rates, layers, lessons, room, index)

        return jax.lax.fori_loop(0, lessons[0].spans.shape[1], step, _layers(shapes, x[room]))

    return _each(of_room, skipped, x)


@partial(jax.jit, static_argnums=0)
def _sum(shapes: Shapes, skipped: int, lessons: list[Lesson], x: Any) -> jax.Array:
    """The clipped sums of a group's rooms for one step."""
    zeros, ones = [jnp.zeros(shape, x.dtype) for shape in shapes], [1] * len(shapes)
    return _each(lambda room: _plus_sums(zeros, ones, _layers(shapes, x[room]), lessons, room, 0), skipped, x)


def _each(of_room: Callable[[Any], list[Any]], skipped: int, like: Any) -> jax.Array:
    def fill(room: Any, results: Any) -> Any:
        first = 0
        for layer in of_room(room):  # XLA joins arrays far more slowly than it copies them
            results = jax.lax.dynamic_update_slice(results, layer.reshape(1, layer.size), (room, first))
            first += layer.size
        return results

    # A GPU would otherwise multiply in fewer bits, and round a row past its clipping bound.
    with jax.default_matmul_precision("highest"):
        return jax.lax.fori_loop(skipped, len(like), fill, jnp.zeros_like(like))


def _layers(shapes: Shapes, point: Any) -> list[Any]:
    parts = jnp.split(point, np.cumsum(np.prod(shapes, axis=1))[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _plus_sums(totals: list[Any], rates: Any, layers: list[Any], lessons: list[Lesson], room: Any, step: Any) -> list:
    """`totals` plus `rates` times the room's clipped sums at `layers`."""
    totals = list(totals)
    for lesson in lessons:
        first, end = lesson.spans[room, step]
        own, factors = [layers[place] for place in lesson.places], [rates[place] for place in lesson.places]
        add = partial(_plus_block, lesson, own, jnp.array(factors) * lesson.gains, first, end)
        added = jax.lax.fori_loop(0, -((first - end) // _BLOCK), add, [totals[place] for place in lesson.places])
        for place, total in zip(lesson.places, added, strict=True):
            totals[place] = total
    return totals


def _plus_block(
    lesson: Lesson, layers: list[Any], factors: Any, first: Any, end: Any, block: Any, totals: list
) -> list:
    first += block * _BLOCK
    start = jnp.minimum(first, len(lesson.clip.shares) - _BLOCK)
    rows, shares = jax.tree.map(
        lambda array: jax.lax.dynamic_slice_in_dim(array, start, _BLOCK), (lesson.rows, lesson.clip.shares)
    )
    # The block may reach into rows of other rooms or steps, which get no weight.
    index = start + jnp.arange(_BLOCK)
    clip = lesson.clip._replace(shares=jnp.where((first <= index) & (index < end), shares, 0))
    sums = gradient.summed(*lesson.backward(layers, lesson.constants, rows), clip, _turned)
    return [total + factor * part for total, factor, part in zip(totals, factors, sums, strict=True)]


def _turned(rows: Any) -> Any:
    """Left to itself, XLA folds the transpose into the product, and then takes a kernel that is far slower on a CPU."""
    return jax.lax.optimization_barrier(rows.T)
