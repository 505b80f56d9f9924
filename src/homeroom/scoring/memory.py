"""What an expert offers if it reads each device's past. A room has at most one such, around its other judges."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from homeroom.campus.table import Table
from homeroom.scoring.blend import Blend
from homeroom.scoring.judges import Judging, Views
from homeroom.scoring.wording import Account

Viewing = Callable[[Judging, np.ndarray], Views]  # all views of the rows at these places, with those judges


class Trail(Protocol):
    """What a memory made of some rows. Rows are those of `Scores.table`."""

    def learnt(self) -> Table:
        """For `history.remembered`."""

    def steadied(self, rows: np.ndarray) -> Table:
        """The rows as the other judges saw them."""

    def told(self) -> dict[int, str]:
        """Lasting changes in words, each at the one row that tells it."""

    def accounts(self, rows: np.ndarray, by_row: Account) -> tuple[dict[str, Account], Account]:
        """An account for each of its views, and `by_row` as far as the past bears it out."""

    def reason(self, row: int, view: str, threshold: float) -> list[str] | None:
        """Where no account would do."""


@dataclass(frozen=True)
class Scores:
    """Of anomalies, for each row of `table`."""

    table: Table
    values: np.ndarray
    views: Views
    oddness: Views  # what each view adds to the score
    first: int = 0  # how many rows at the start were scored only as context
    trail: Trail | None = None


class Calibration(NamedTuple):
    blend: Blend
    scores: np.ndarray  # (rows,) held out
    normal: np.ndarray  # (rows,) whether each is taken to be
    memory: Memory | None = None


@runtime_checkable
class Memory(Protocol):
    def with_holidays(self, holidays: tuple[datetime.date, ...]) -> Memory: ...

    def check(self, table: Table) -> None:
        """Refuse rows whose times cannot be compared with those of training."""

    def held_out(self, table: Table, folds: np.ndarray) -> tuple[Viewing, np.ndarray]:
        """How a fold is seen without its rows, and (rows,) whether the others had each one's hour and kind of day."""

    def calibrated(self, table: Table, held: Views, normal: np.ndarray, weights: dict[str, float]) -> Calibration: ...

    def scores(self, judge: Judging, blend: Blend, table: Table, history: Table | None, /) -> Scores: ...
