"""Why a row raised an alert, in words. A reason says what the view that found the row oddest found."""

import numpy as np
import polars as pl

from homeroom.campus.table import Table
from homeroom.cores import in_chunks
from homeroom.scoring.judges import taken
from homeroom.scoring.memory import Scores
from homeroom.scoring.room_model import RoomModel
from homeroom.scoring.similar import SimilarRows
from homeroom.scoring.wording import CLEAR, Account, departure, named

_ALIKE = 8  # normal rows that an odd one is compared with
# How a reading is said to depart, when it is below what was expected and when it is above.
_UNFITTING = ("which does not fit the other readings",) * 2
_RARE = "lower than is usual here", "higher than is usual here"


def explain(model: RoomModel, scores: Scores, rows: np.ndarray, threshold: float) -> list[str]:
    """A reason for each of these `rows` of the scores' table, which lie above the `threshold`."""
    usual, trail = model.usual, scores.trail
    assert usual is not None
    chosen, oddness = scores.table.take(rows), taken(scores.oddness, rows)
    oddest = np.array(list(oddness))[np.argmax(list(oddness.values()), axis=0)]
    alone, offsets = _from_rows(usual, scores, rows), model.offsets(chosen)
    accounts, by_row = trail.accounts(rows, alone) if trail else ({}, alone)
    views = taken(scores.views, rows)
    like = model.blend.sum(views) * model.blend.trust > 2 if model.blend.added else np.zeros(len(rows), bool)

    names, reasons = [number.name for number in chosen.task.numbers], []
    single = chosen.task.feature_names == names[:1]
    largest = {id(one): one.sizes.max(axis=1, initial=0).tolist() for one in (alone, by_row, *accounts.values())}
    for turn, (row, view, unseen) in enumerate(zip(rows, oddest.tolist(), _unseen(usual, chosen), strict=True)):
        values = chosen.numbers[turn].tolist()
        if (parts := trail.reason(row, view, threshold + offsets[turn]) if trail else None) is None:
            # Where many slight departures added up, the clearest that any view found is named.
            clearest = max((by_row, *accounts.values()), key=lambda one: largest[id(one)][turn])
            choices = accounts.get(view, by_row), clearest, alone
            account = next((one for one in choices if largest[id(one)][turn] >= CLEAR), clearest)
            parts = [
                f"{departure(names[column], 'is', values[column], account.expected[turn, column])}, "
                + account.how(turn, column, values[column])
                for column in named(account.sizes[turn], 3 if unseen else CLEAR / 2)
            ]
        said = ["like the known incidents"] * bool(like[turn]) + unseen + parts
        rare = f"{names[0]} is {values[0]:.6g}, a rare value here" if single else "these readings are rare together"
        reasons.append("; ".join(said) or rare)
    return reasons


def beyond_limits(table: Table) -> pl.Series | None:
    """For each row, the absolute limits that it breaks, or null. They hold whatever the room has learnt as normal."""
    numbers = table.task.numbers
    if not any(number.limits for number in numbers):
        return None
    low, high = np.reshape([number.limits or (-np.inf, np.inf) for number in numbers], (-1, 2)).T
    if not ((table.numbers < low) | (table.numbers > high)).any():
        return None
    said = [
        pl.when(broken).then(pl.concat_str(pl.lit(f"{number.name} is "), pl.col(number.name), pl.lit(f", {words}")))
        for number in numbers
        if number.limits
        for broken, words in (
            (pl.col(number.name) < number.limits[0], f"below the limit of {number.limits[0]:g}"),
            (pl.col(number.name) > number.limits[1], f"above the limit of {number.limits[1]:g}"),
        )
    ]
    return table.frame.select(pl.concat_str(said, separator="; ", ignore_nulls=True).replace("", None)).to_series()


def _from_rows(usual: SimilarRows, scores: Scores, rows: np.ndarray) -> Account:
    """For the experts that see each row by itself: against the most similar normal rows."""
    table = scores.trail.steadied(rows) if scores.trail else scores.table.take(rows)
    found = in_chunks(lambda some: _from_neighbours(usual, table.take(some)), len(rows), 1024)
    expected, sizes = map(np.concatenate, zip(*found, strict=True))
    expected += np.nan_to_num(scores.table.numbers[rows] - table.numbers)
    return Account(sizes, expected, np.array(_UNFITTING if len(table.task.feature_names) > 1 else _RARE, object))


def _from_neighbours(usual: SimilarRows, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """(rows, columns) expected values, and how far each reading departs from them."""
    columns, points = len(table.task.numbers), usual.place(table)
    z, probe = points[:, :columns], points.copy()
    if points.shape[1] == columns == 1:  # the most similar rows would only echo the reading
        middle = np.full(z.shape, np.median(usual.points))
        return usual.scale.restore(middle), np.nan_to_num(np.abs(z - middle))
    for _ in range(2):
        alike = usual.points[usual.nearest(probe, _ALIKE)][:, :, :columns]
        middle = np.median(alike, axis=1)
        departures = np.nan_to_num(np.abs(z - middle) / (alike.std(axis=1) + 0.25))
        # The oddest reading drags the search toward unlike rows, so the second search goes without it.
        probe[:, :columns][departures == departures.max(axis=1, keepdims=True, initial=0)] = np.nan
    return usual.scale.restore(middle), departures


def _unseen(usual: SimilarRows, table: Table) -> list[list[str]]:
    said: list[list[str]] = [[] for _ in range(len(table))]
    slots = usual.scale.slots(table)
    for column, (category, values) in enumerate(zip(table.task.categories, usual.scale.values, strict=True)):
        for row in np.flatnonzero(slots[:, column] == len(values)).tolist():
            said[row].append(f'{category.name} is "{table.frame[category.name][row]}" (expected such as "{values[0]}")')
    return said
