"""What a shared expert tells the federation: its state, and the releases that it is learnt from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from homeroom.campus.schema import Task
from homeroom.federation.rows import Rows
from homeroom.models.encoder import Encoder
from homeroom.models.vectors import Sums, Vectors
from homeroom.privacy.clipping import Weighted

if TYPE_CHECKING:
    from homeroom.federation.driver import Step
    from homeroom.federation.recipe import Recipe


@dataclass(frozen=True)
class Known[S]:
    """What is public of one task at one step. It comes from the schema and from earlier releases alone."""

    encoder: Encoder
    state: S  # the expert's own
    draw: int = 0  # counts releases, for choices that should change with each
    rate: float = 1.0  # the share of normal rows in this release's sample; known incidents are all in it
    weights: np.ndarray | None = None  # (rooms, groups + 1) the fairness weights of rows, at most 1


@dataclass(frozen=True)
class Release[S]:
    """One kind of sum that leaves the rooms.

    `vectors` gives a vector for each row, from that row and what is known alone, with a norm of about 1 for an
    ordinary row. `update` gives the next state from their noisy sums and the noise's standard deviation on each number.
    """

    name: str
    vectors: Callable[[Known[S], Rows], Vectors | Weighted]
    update: Callable[[Known[S], Sums, float], S] | None
    share: float | Callable[[Task], float] = 1.0  # of a task's budget, over all passes, beside its other releases'
    step: Step | None = None  # in place of `update`, where a step is more than one sum for each task
    times: int = 1  # that one step passes the gate
    preliminary: bool = False  # the state is of no use until some later release has been made
    bound: float = 0.5  # on a person's vector, in the first pass
    slack: float | None = 1.25  # each later bound is so many times the people's median norm; None keeps the first
    rows: Literal["sample", "all"] = "sample"
    chunk: int = 1024  # rows at once; so many keep their work in the processor's cache
    apart: bool = False  # each room's sum is released by itself
    unbounded: bool = False  # `vectors` gives sums over all the rows, so no private plan can hold it

    def share_of(self, task: Task) -> float:
        return self.share(task) if callable(self.share) else self.share


@dataclass(frozen=True)
class Sharing[S]:
    """How rooms learn an expert together."""

    state: type[S]  # a dataclass of arrays and numbers, whose shapes stay as `start` makes them
    start: Callable[[Encoder, Recipe], S]  # once the columns' bins are known
    schedule: Callable[[Recipe], Sequence[Release[Any]]]  # in order, with a release once for each pass
    serves: Callable[[Task, Recipe], bool] = lambda task, recipe: True
