"""How scored rows compare with their labels: the figures of scikit-learn, without the time that its import takes."""

import numpy as np
import polars as pl

from homeroom.campus.table import Table

FIGURES = ("auroc", "auprc", "f1", "precision", "recall", "false_alerts", "accuracy", "r2", "mae")
HEADLINES = ("auroc", "f1", "r2")  # a task's headline is the first of these that it has


def figures(table: Table, scored: pl.DataFrame) -> dict[str, float]:
    """Over the rows that have a label. A figure that they cannot give is left out."""
    known = (
        ~np.isnan(table.labels)
        & scored["score" if table.task.kind == "anomaly" else "prediction"].is_not_null().to_numpy()
    )
    if not known.any():
        return {}
    truth, scored, task = table.labels[known], scored.filter(known), table.task
    if task.kind == "regression":
        errors = truth - scored["prediction"].to_numpy()
        found = {"mae": float(np.abs(errors).mean())}
        r2 = 1 - np.mean(errors**2) / truth.var() if np.ptp(truth) else not errors.any()
        return found | ({"r2": float(r2)} if len(truth) > 1 else {})
    if task.kind == "classification":
        said = scored["prediction"].replace_strict(task.classes, range(len(task.classes))).to_numpy()
        f1 = np.mean([_f1(truth == one, said == one) for one in np.unique(truth)])
        return {"f1": float(f1), "accuracy": float(np.mean(truth == said))}
    incident, alert, scores = truth == 1, scored["alert"].to_numpy() == 1, scored["score"].to_numpy()
    found = {} if incident.all() else {"false_alerts": alert[~incident].mean()}
    if incident.any():
        hits = np.sum(alert & incident)
        found |= {"recall": hits / incident.sum(), "precision": hits / max(alert.sum(), 1)}
        found["f1"] = _f1(incident, alert)
    if incident.any() and not incident.all():
        found |= _areas(incident, scores)
    return {name: float(value) for name, value in found.items()}


def _f1(true: np.ndarray, said: np.ndarray) -> float:
    return 2 * np.sum(true & said) / (true.sum() + said.sum())


def _areas(incident: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Under the ROC curve, and the average precision. Rows of equal score pass a threshold together."""
    level = np.unique(-scores, return_inverse=True)[1]
    hits, false = (np.bincount(level, weights) for weights in (incident, ~incident))
    return {
        "auroc": false @ (hits.cumsum() - hits / 2) / (hits.sum() * false.sum()),
        "auprc": hits @ (hits.cumsum() / (hits + false).cumsum()) / hits.sum(),
    }
