"""A room's judges: those that learnt from its rows alone, and those that learnt with the other rooms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from homeroom.campus.table import Table
from homeroom.cores import in_chunks
from homeroom.models.typed import by_expert
from homeroom.scoring.judges import Judge, Views

Judges = Annotated[dict[str, Any], by_expert("judge")]
SHARED = "shared:"  # before the name of a shared judge's view, until it is mixed
_CHUNK = 2048  # rows in memory at once


@dataclass(frozen=True)
class Panel:
    own: Judges
    shared: Judges
    trust: float = 0.0  # from 0 to 1, in the shared judges

    def judge(self, table: Table) -> Views:
        """`table` must have a row."""
        return mixed(self.unmixed(table), self.trust)

    def unmixed(self, table: Table) -> Views:
        def views_of(rows: Table) -> Views:
            return _views(self.own, rows, "") | _views(self.shared, rows, SHARED)

        if len(table) <= _CHUNK:
            return views_of(table)
        parts = in_chunks(lambda rows: views_of(table.take(rows)), len(table), _CHUNK)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @property
    def weights(self) -> dict[str, float]:
        """Of the unmixed views, where they are not 1."""
        return {
            prefix + name: weight
            for prefix, judges in (("", self.own), (SHARED, self.shared))
            for judge in judges.values()
            for name, weight in getattr(judge, "weights", {}).items()
        }


def mixed(views: Views, trust: float) -> Views:
    """Where an own and a shared judge give a view of the same name, it is their mean by `trust`."""
    found = {name: view for name, view in views.items() if not name.startswith(SHARED)}
    for name, view in ((name.removeprefix(SHARED), view) for name, view in views.items() if name.startswith(SHARED)):
        found[name] = found[name] + trust * (view - found[name]) if name in found else view
    return found


def _views(judges: Mapping[str, Judge], table: Table, prefix: str) -> Views:
    return {prefix + name: view for judge in judges.values() for name, view in judge.judge(table).items()}
