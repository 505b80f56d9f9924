"""How scored rows compare with their labels."""

import numpy as np
import polars as pl
from sklearn import metrics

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
        found = {"mae": metrics.mean_absolute_error(truth, scored["prediction"].to_numpy())}
        return found | ({"r2": metrics.r2_score(truth, scored["prediction"].to_numpy())} if len(truth) > 1 else {})
    if task.kind == "classification":
        said = scored["prediction"].replace_strict(task.classes, range(len(task.classes))).to_numpy()
        f1 = metrics.f1_score(truth, said, labels=np.unique(truth), average="macro")
        return {"f1": float(f1), "accuracy": float(np.mean(truth == said))}
    incident, alert, scores = truth == 1, scored["alert"].to_numpy() == 1, scored["score"].to_numpy()
    found = {} if incident.all() else {"false_alerts": alert[~incident].mean()}
    if incident.any():
        hits = np.sum(alert & incident)
        found |= {"recall": hits / incident.sum(), "precision": hits / max(alert.sum(), 1)}
        found["f1"] = 2 * hits / (alert.sum() + incident.sum())
    if incident.any() and not incident.all():
        found |= {
            "auroc": metrics.roc_auc_score(incident, scores),
            "auprc": metrics.average_precision_score(incident, scores),
        }
    return {name: float(value) for name, value in found.items()}
