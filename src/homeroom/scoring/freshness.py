"""Whether a room's model may stand after rows have been added to those that it was fitted on."""

from typing import NamedTuple

import numpy as np

from homeroom.campus.settings import AlertSettings
from homeroom.campus.table import TIME, Table
from homeroom.scoring import replay, trust
from homeroom.scoring.history import remembered
from homeroom.scoring.judges import is_normal
from homeroom.scoring.room_model import RoomModel

_GROWTH = 0.15  # of the rows, since the fit; fewer new ones would hardly change it
_SLIP = 0.1  # by which the figure of `trust.Gain` may be lower on the added rows


class Standing(NamedTuple):
    history: Table | None  # with the added rows


def kept_up(
    model: RoomModel, fitted: int, table: Table, added: Table, alerts: AlertSettings, history: Table | None
) -> Standing | None:
    """None if the room is to be fitted again. The model was `fitted` on so many of the table's rows."""
    if len(table) > (1 + _GROWTH) * fitted or (model.memory and history is None):
        return None
    if not len(added):
        return Standing(history)
    if not model.normal:
        return Standing(None) if _foretells(model, table, added) else None
    if not is_normal(added).all():
        return None
    scores = model.scores(added, history)
    expected = model.normal.rate(alerts) * len(added)
    if np.sum(scores.values[scores.first :] > model.normal.cut(alerts)) > 2 * expected + 2 * expected**0.5:
        return None
    if not (scores.trail and history):
        return Standing(None)
    # What `watch` or `score --remember` made of these rows, with all that came before them, stands.
    seen = added.frame[TIME].count() and (history.frame[TIME] >= added.frame[TIME].min()).any()
    return Standing(replay.caught_up(model, history, added) if seen else remembered(history, scores.trail.learnt()))


def _foretells(model: RoomModel, table: Table, added: Table) -> bool:
    """Whether the added labels are as the model expects. Only one that was cross-fitted knows how well it should do."""
    if not len(labels := added.labels[~np.isnan(added.labels)]):
        return True
    for label in np.unique(labels) if table.task.classes else ():
        if np.sum(labels == label) > 2 * _GROWTH * np.sum(table.labels == label):
            return False
    return bool(model.gain and trust.figure(model.predictions(added), added) > model.gain.together - _SLIP)
