"""The trunk's output for a room's rows, and how well it tells their tasks apart."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from sklearn.manifold import TSNE
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from homeroom.campus.table import Table
from homeroom.experts.network.objective import EXPERT
from homeroom.federation.public import SharedModel
from homeroom.scoring.judges import thinned

_ROWS = 80  # of each task


def sample(models: Mapping[str, SharedModel], tables: Mapping[str, Table]) -> tuple[np.ndarray, np.ndarray]:
    """(rows, hidden) points of the latent space, and (rows,) their tasks."""
    parts = []
    for task, table in tables.items():
        encoder, state = models[task].encoder, models[task].states[EXPERT]
        parts.append(
            state.network.latent(state.parameters, state.inputs(encoder, encoder.features(thinned(table, _ROWS))))
        )
    return np.vstack(parts), np.repeat(list(tables), [len(part) for part in parts])


def separation(points: np.ndarray, tasks: np.ndarray) -> float:
    """How often five neighbours name a held-out point's task."""
    return float(cross_val_score(KNeighborsClassifier(5), points, tasks).mean())


def flattened(points: np.ndarray, tasks: np.ndarray) -> pl.DataFrame:
    x, y = TSNE(max_iter=400, random_state=0).fit_transform(points).T
    return pl.DataFrame({"task": tasks, "x": x, "y": y})
