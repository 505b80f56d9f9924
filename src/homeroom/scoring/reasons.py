"""Why a row raised an alert, in words. A reason says what the view that found the row oddest found."""

from typing import NamedTuple

import numpy as np
import polars as pl

from homeroom.campus.table import Table
from homeroom.cores import in_chunks
from homeroom.scoring import series, tails
from homeroom.scoring.context import Context, Findings
from homeroom.scoring.expert import STUCK, taken
from homeroom.scoring.neighbours import Neighbours
from homeroom.scoring.room_model import RoomModel, Scores, steadied
from homeroom.scoring.timeline import Timeline

_MOST_NAMED = 3
_ALIKE = 8  # normal rows that an odd one is compared with
_CLEAR = 2.0  # deviations by which a reading must depart to be named
# How a reading is said to depart, when it is below what was expected and when it is above.
_FOR_THE_HOUR = "too low for this hour", "too high for this hour"
_FOR_ANY_HOUR = "too low for any hour", "too high for any hour"
_FAST = "and fell too fast", "and rose too fast"
_UNFITTING = ("which does not fit the other readings",) * 2
_RARE = "lower than is usual here", "higher than is usual here"


class _Account(NamedTuple):
    """One way to explain rows. Arrays are (rows, columns)."""

    sizes: np.ndarray  # of each reading's departure, in deviations
    expected: np.ndarray
    words: tuple[str, str]
    fast: np.ndarray | None = None  # whether the reading itself moved, and not only the profile under it

    def how(self, row: int, column: int, value: float) -> str:
        words = _FAST if self.fast is not None and self.fast[row, column] else self.words
        return words[int(value > self.expected[row, column])]


def explain(model: RoomModel, scores: Scores, rows: np.ndarray, threshold: float) -> list[str]:
    """A reason for each of these `rows` of the scores' table, which lie above the `threshold`."""
    usual, context, found = model.experts.neighbours or model.usual, model.experts.context, scores.found
    assert usual is not None
    chosen, oddness = scores.table.take(rows), taken(scores.oddness, rows)
    oddest = np.array(list(oddness))[np.argmax(list(oddness.values()), axis=0)]
    accounts = _from_context(context, scores.line, found, rows) if context and scores.line and found else {}
    alone = by_row = _from_rows(usual, scores, rows)
    if accounts:
        # Of two readings that do not fit each other, the one that also left its device's own level is at fault.
        by_row = alone._replace(sizes=np.minimum(alone.sizes, accounts["context-sustained"].sizes))
    views = taken(scores.views, rows)
    like = model.blend.sum(views) * model.blend.trust > 2 if model.blend.added else np.zeros(len(rows), bool)

    names, reasons = [number.name for number in chosen.task.numbers], []
    for turn, (row, view, unseen) in enumerate(zip(rows, oddest, _unseen(usual, chosen), strict=True)):
        values = chosen.numbers[turn]
        if context and (earlier := _lingering(context, scores, row, threshold)):
            parts = [earlier]
        elif context and found and view == STUCK:
            parts = [
                f"{names[column]} has stayed at {values[column]:.6g} for {found.repeats[row, column] + 1} readings"
                for column in _named(found.repeats[row] / context.stills, 1)
            ]
        else:
            # Where many slight departures added up, the clearest that any view found is named.
            clearest = max((by_row, *accounts.values()), key=lambda one: one.sizes[turn].max(initial=0))
            choices = accounts.get(view, by_row), clearest, alone
            account = next((one for one in choices if one.sizes[turn].max(initial=0) >= _CLEAR), clearest)
            if found and not found.known[row] and account.words == _FOR_THE_HOUR:
                account = account._replace(words=_FOR_ANY_HOUR, fast=None)
            parts = [
                f"{_departure(names[column], 'is', values[column], account.expected[turn, column])}, "
                + account.how(turn, column, values[column])
                for column in _named(account.sizes[turn], 3 if unseen else _CLEAR / 2)
            ]
        said = ["like the known incidents"] * bool(like[turn]) + unseen + parts
        single = chosen.task.feature_names == names[:1]
        rare = f"{names[0]} is {values[0]:.6g}, a rare value here" if single else "these readings are rare together"
        reasons.append("; ".join(said) or rare)
    return reasons


def beyond_limits(table: Table) -> pl.Series | None:
    """For each row, the absolute limits that it breaks, or null. They hold whatever the room has learnt as normal."""
    said = [
        pl.when(broken).then(pl.concat_str(pl.lit(f"{number.name} is "), pl.col(number.name), pl.lit(f", {words}")))
        for number in table.task.numbers
        if number.limits
        for broken, words in (
            (pl.col(number.name) < number.limits[0], f"below the limit of {number.limits[0]:g}"),
            (pl.col(number.name) > number.limits[1], f"above the limit of {number.limits[1]:g}"),
        )
    ]
    if not said:
        return None
    return table.frame.select(pl.concat_str(said, separator="; ", ignore_nulls=True).replace("", None)).to_series()


def _named(sizes: np.ndarray, least: float) -> np.ndarray:
    order = np.argsort(-sizes, kind="stable")[:_MOST_NAMED]
    return order[sizes[order] >= max(sizes.max(initial=0) / 2, least)]


def _departure(name: str, verb: str, value: float, expected: float) -> str:
    return f"{name} {verb} {value:.6g} (expected about {rounded(expected, value)})"


def rounded(value: float, other: float) -> str:
    """To four digits, or as many more as tell it from the other."""
    digits = next((count for count in range(4, 7) if f"{value:.{count}g}" != f"{other:.{count}g}"), 7)
    return f"{float(f'{value:.{digits}g}'):.7g}"


def _from_context(context: Context, line: Timeline, found: Findings, rows: np.ndarray) -> dict[str, _Account]:
    z = context.scale.compress(line.numbers)

    def account(name: str) -> _Account:
        expected = context.scale.restore(z[line.new[rows]] - found.departures[name][rows])
        return _Account(np.nan_to_num(np.abs(found.deviates[name][rows])), expected, _FOR_THE_HOUR)

    level = account("level")
    slow = account("shift") if "shift" in found.departures else level
    accounts = {"context-sustained": level, "context-apart": level, "context-shift": slow}
    for name in ("recent", "jump"):
        quick, departures = account(name), found.departures[name][rows]
        fast = series.moves(line, z, name, rows) * np.sign(departures) > np.abs(departures) / 2
        sizes, expected = np.where(fast, quick.sizes, slow.sizes), np.where(fast, quick.expected, slow.expected)
        accounts[f"context-{name}"] = _Account(sizes, expected, _FOR_THE_HOUR, fast)
    return accounts


def _from_rows(usual: Neighbours, scores: Scores, rows: np.ndarray) -> _Account:
    """For the experts that see each row by itself: against the most similar normal rows."""
    table = steadied(scores.line, scores.found, rows) if scores.line and scores.found else scores.table.take(rows)
    found = in_chunks(lambda some: _from_neighbours(usual, table.take(some)), len(rows), 1024)
    expected, sizes = map(np.concatenate, zip(*found, strict=True))
    expected += np.nan_to_num(scores.table.numbers[rows] - table.numbers)
    return _Account(sizes, expected, _UNFITTING if len(table.task.feature_names) > 1 else _RARE)


def _from_neighbours(usual: Neighbours, table: Table) -> tuple[np.ndarray, np.ndarray]:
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


def _lingering(context: Context, scores: Scores, row: int, threshold: float) -> str | None:
    """Where only earlier rows make this one an alert: the reading that departed most in the oddest of them."""
    line, held = scores.line, scores.lingering
    if line is None or held is None or held.own[row] > threshold or (source := held.sources[row]) == line.new[row]:
        return None
    departures = np.nan_to_num([line.all_kept[what][source] for what in ("long", "short")])
    sizes = [
        tails.deviates(one[None], context.tails[name]) for one, name in zip(departures, ("level", "jump"), strict=True)
    ]
    window, _, column = np.unravel_index(np.abs(sizes).argmax(), np.shape(sizes))
    values = line.numbers[source]
    if np.abs(sizes).max() < _CLEAR / 2:
        return "the readings were unusual shortly before"
    expected = context.scale.restore(context.scale.compress(values) - departures[window])
    return _departure(line.table.task.numbers[column].name, "was", values[column], expected[column]) + " shortly before"


def _unseen(usual: Neighbours, table: Table) -> list[list[str]]:
    said: list[list[str]] = [[] for _ in range(len(table))]
    slots = usual.scale.slots(table)
    for column, (category, values) in enumerate(zip(table.task.categories, usual.scale.values, strict=True)):
        for row in np.flatnonzero(slots[:, column] == len(values)).tolist():
            said[row].append(f'{category.name} is "{table.frame[category.name][row]}" (expected such as "{values[0]}")')
    return said
