"""From a room's model and new rows to the scored rows."""

from typing import NamedTuple

import numpy as np
import polars as pl

from homeroom.campus.settings import AlertSettings
from homeroom.campus.table import DEVICE, PERSON, Table
from homeroom.scoring import reasons
from homeroom.scoring.history import earlier_than, remembered, stretches
from homeroom.scoring.memory import Scores
from homeroom.scoring.room_model import RoomModel

# Spreading these takes a tenth of the time of making a series.
_NO_ALERT, _NO_REASON = pl.Series("alert", [0], pl.Int8), pl.Series("reason", [None], pl.String)


class Verdicts(NamedTuple):
    """A row out for each row in: its time and ids, then `score`, `alert` and `reason`, or `prediction`."""

    frame: pl.DataFrame
    learnt: Table | None  # with time context: the rows for `history.remembered`, with what was kept for them


def verdicts(model: RoomModel, table: Table, alerts: AlertSettings, history: Table | None = None) -> Verdicts:
    if not model.memory or len(parts := stretches(table)) == 1:
        return _verdicts(model, table, alerts, history)
    # Rows of the history that overlap the table must not come between its stretches.
    frames, history, learnt = [], earlier_than(history, table), None
    for rows in parts:
        frame, part = _verdicts(model, table.take(rows), alerts, history)
        assert part is not None
        history, learnt = remembered(history, part), remembered(learnt, part)
        frames.append(frame)
    return Verdicts(pl.concat(frames)[np.argsort(np.concatenate(parts))], learnt)


def _verdicts(model: RoomModel, table: Table, alerts: AlertSettings, history: Table | None) -> Verdicts:
    scores = model.scores(table, history) if table.task.kind == "anomaly" and len(table) else None
    columns = _alerts(model, table, alerts, scores) if table.task.kind == "anomaly" else [_predictions(model, table)]
    ours = {column.name for column in columns}
    carried = [one.alias(f"{one.name}_in") if one.name in ours else one for one in table.carried.get_columns()]
    first, *others = *carried, *columns
    return Verdicts(first.to_frame().hstack(others), scores.trail.learnt() if scores and scores.trail else None)


def _predictions(model: RoomModel, table: Table) -> pl.Series:
    task = table.task
    outputs = model.predictions(table) if len(table) else np.empty((0, 1))
    said = pl.Series(task.classes).gather(outputs.argmax(axis=1)) if task.classes else pl.Series(outputs[:, 0])
    if task.person or task.device:  # a row with neither readings nor an owner was emptied for want of consent
        nobody = table.frame[PERSON].is_null() & table.frame[DEVICE].is_null()
        said = said.set(nobody & pl.Series(table.blank), None)
    return said.alias("prediction")


def _alerts(model: RoomModel, table: Table, alerts: AlertSettings, scores: Scores | None) -> list[pl.Series]:
    assert model.normal is not None
    blank, values = table.blank, scores.values[scores.first :] if scores else np.empty(0)
    alert = (values > (threshold := model.normal.cut(alerts))) & ~blank
    why = _NO_REASON.new_from_index(0, len(table))
    if np.count_nonzero(blank):
        why = why.scatter(np.flatnonzero(blank), "the row has no readings")
    if scores and len(rows := alert.nonzero()[0]):
        why = why.scatter(rows, reasons.explain(model, scores, rows + scores.first, threshold))
    if (broken := reasons.beyond_limits(table)) is not None:
        alert, why = alert | broken.is_not_null().to_numpy(), broken.fill_null(why)
    if scores and scores.trail and (changes := scores.trail.told()) and max(changes) >= scores.first:
        told = {row - scores.first: text for row, text in changes.items() if row >= scores.first}
        why = why.scatter(list(told), ["; ".join(filter(None, (why[row], text))) for row, text in told.items()])
    raised = pl.Series("alert", alert.astype(np.int8)) if alert.any() else _NO_ALERT.new_from_index(0, len(table))
    return [pl.Series("score", values), raised, why.alias("reason")]
