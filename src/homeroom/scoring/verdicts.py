"""From a room's model and new rows to the scored rows."""

import numpy as np
import polars as pl

from homeroom.campus.settings import AlertSettings
from homeroom.campus.table import DEVICE, PERSON, Table
from homeroom.scoring import reasons
from homeroom.scoring.room_model import RoomModel

_NO_REASON = pl.Series([None], dtype=pl.String)  # spreading it takes a tenth of the time of `pl.repeat`


def verdicts(model: RoomModel, table: Table, alerts: AlertSettings, history: Table | None = None) -> pl.DataFrame:
    """A row out for each row in: its time and ids, then `score`, `alert` and `reason`, or `prediction`."""
    columns = _alerts(model, table, alerts, history) if table.task.kind == "anomaly" else [_predictions(model, table)]
    ours = {column.name for column in columns}
    carried = [column.alias(f"{column.name}_in") if column.name in ours else column for column in table.carried]
    return pl.DataFrame([*carried, *columns])


def _predictions(model: RoomModel, table: Table) -> pl.Series:
    task = table.task
    outputs = model.blend.sum(model.experts.judge(table)) if len(table) else np.empty((0, 1))
    said = pl.Series(task.classes).gather(outputs.argmax(axis=1)) if task.classes else pl.Series(outputs[:, 0])
    if task.person or task.device:  # a row with neither readings nor an owner was emptied for want of consent
        nobody = table.frame[PERSON].is_null() & table.frame[DEVICE].is_null()
        said = said.set(nobody & pl.Series(_blank(table)), None)
    return said.alias("prediction")


def _blank(table: Table) -> np.ndarray:
    blank = np.isnan(table.numbers).all(axis=1)
    for category in table.task.categories:
        blank &= table.frame[category.name].is_null().to_numpy()
    return blank


def _alerts(model: RoomModel, table: Table, alerts: AlertSettings, history: Table | None) -> list[pl.Series]:
    assert model.normal is not None
    blank = _blank(table)
    scores, views = model.scores(table, history) if len(table) else (np.empty(0), {})
    alert = (scores > model.normal.cut(alerts)) & ~blank
    why = _NO_REASON.new_from_index(0, len(table))
    if blank.any():
        why = why.scatter(np.flatnonzero(blank), "the row has no readings")
    if len(rows := np.flatnonzero(alert)):
        why = why.scatter(rows, reasons.explain(model, table, history, views, rows))
    if (broken := reasons.beyond_limits(table)) is not None:
        alert, why = alert | broken.is_not_null().to_numpy(), broken.fill_null(why)
    return [pl.Series("score", scores), pl.Series("alert", alert.astype(np.int8)), why.alias("reason")]
