"""Why a row raised an alert, in words."""

import numpy as np
import polars as pl

from homeroom.campus.table import Table
from homeroom.cores import in_chunks
from homeroom.scoring.context import Context, normal_scores
from homeroom.scoring.expert import Views, taken
from homeroom.scoring.neighbours import Neighbours
from homeroom.scoring.room_model import RoomModel
from homeroom.scoring.series import SERIES

_MOST_NAMED = 3
_ALIKE = 8  # normal rows that an odd one is compared with


def explain(model: RoomModel, table: Table, history: Table | None, views: Views, rows: np.ndarray) -> list[str]:
    """A reason for each of these `rows`, from the view that found it oddest."""
    usual = model.experts.neighbours or model.usual
    assert usual is not None
    chosen, views = table.take(rows), taken(views, rows)
    oddness = model.blend.oddness(views)
    oddest = np.array(list(oddness))[np.argmax(list(oddness.values()), axis=0)]
    found = in_chunks(lambda some: _from_neighbours(usual, chosen.take(some)), len(rows), 1024)
    expected, departures = map(np.concatenate, zip(*found, strict=True))
    stuck = np.zeros_like(departures, dtype=int)
    if model.experts.context and any(name.startswith("context-") for name in oddest):
        _from_context(model.experts.context, table, history, rows, oddest, (expected, departures, stuck))
    like = model.blend.sum(views) * model.blend.trust > 2 if model.blend.added else np.zeros(len(rows), bool)

    names, reasons = [number.name for number in table.task.numbers], []
    for row, unseen in enumerate(_unseen(usual, chosen)):
        order = np.argsort(-departures[row])[:_MOST_NAMED]
        least = max(departures[row].max(initial=0) / 2, 3 if unseen else 1e-9)
        parts = [
            f"{names[column]} has stayed at {chosen.numbers[row, column]:.6g} for {stuck[row, column] + 1} readings"
            if stuck[row, column]
            else f"{names[column]} is {chosen.numbers[row, column]:.6g} (expected about {expected[row, column]:.4g})"
            for column in order[departures[row, order] >= least]
        ]
        said = ["like the known incidents"] * bool(like[row]) + unseen + parts
        reasons.append("; ".join(said) or "these readings are rare together")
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


def _from_neighbours(usual: Neighbours, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """(rows, columns) expected values, and how far each reading departs from them."""
    columns, points = len(table.task.numbers), usual.place(table)
    z, probe = points[:, :columns], points.copy()
    for _ in range(2):
        alike = usual.points[usual.nearest(probe, _ALIKE)][:, :, :columns]
        middle = np.median(alike, axis=1)
        departures = np.nan_to_num(np.abs(z - middle) / (alike.std(axis=1) + 0.25))
        # The oddest reading drags the search toward unlike rows, so the second search goes without it.
        probe[:, :columns][(departures == departures.max(axis=1, keepdims=True, initial=0)) & (columns > 1)] = np.nan
    return usual.scale.restore(middle), departures


def _from_context(
    context: Context,
    table: Table,
    history: Table | None,
    rows: np.ndarray,
    oddest: np.ndarray,
    into: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Overwrite the rows that time context found oddest."""
    expected, departures, stuck = into
    series = table.frame.select(SERIES).to_series()
    kin = np.flatnonzero(series.is_in(series.gather(rows).implode()))  # other devices' rows bear on none of these
    table, rows = table.take(kin), np.searchsorted(kin, rows)
    views, repeats = context.departures(table, history)
    z = context.scale.standardise(table)[rows]
    for name in (*views, "apart"):
        mine, view = oddest == f"context-{name}", name if name in ("recent", "jump") else "level"
        expected[mine] = context.scale.restore(z[mine] - views["recent" if view == "jump" else view][rows[mine]])
        departures[mine] = np.nan_to_num(np.abs(normal_scores(views[view][rows[mine]], context.tails[view])))
    mine = oddest == "context-stuck"
    stuck[mine], departures[mine] = repeats[rows[mine]], repeats[rows[mine]] / context.stills


def _unseen(usual: Neighbours, table: Table) -> list[list[str]]:
    said: list[list[str]] = [[] for _ in range(len(table))]
    slots = usual.scale.slots(table)
    for column, (category, values) in enumerate(zip(table.task.categories, usual.scale.values, strict=True)):
        for row in np.flatnonzero(slots[:, column] == len(values)).tolist():
            said[row].append(f'{category.name} is "{table.frame[category.name][row]}" (expected such as "{values[0]}")')
    return said
