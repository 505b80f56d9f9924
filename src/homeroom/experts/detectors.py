"""A PyOD or scikit-learn detector as a room's expert."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from homeroom.campus.table import Table
from homeroom.experts.contract import Expert
from homeroom.scoring import similar
from homeroom.scoring.judges import Room, Views
from homeroom.scoring.similar import SimilarRows


def detector(view: str, make: Callable[[], Any]) -> Expert:
    """`make` gives an unfitted detector. A run stores only its rows, never a pickle, and fits it again when opened."""

    @dataclass(frozen=True)
    class Detector:
        rows: SimilarRows
        seed: int

        @cached_property
        def fitted(self) -> Any:
            one = make()
            if getattr(one, "random_state", 0) is None:  # each fit must give the same scores
                one.set_params(random_state=self.seed)
            one.fit(self.rows.points)
            return one

        def judge(self, table: Table) -> Views:
            x, one = np.nan_to_num(self.rows.place(table)), self.fitted
            # PyOD scores stranger rows higher, and scikit-learn lower.
            return {view: one.decision_function(x) if hasattr(one, "decision_scores_") else -one.score_samples(x)}

    def fit(room: Room) -> Detector | None:
        is_wanted = room.table.task.kind == "anomaly"
        return Detector(similar.fit(room.pooled), room.settings.training.seed) if is_wanted else None

    return Expert(Detector, fit)
