import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from homeroom.campus.schema import Task
from homeroom.campus.table import LABEL, Table
from homeroom.reporting.metrics import figures

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
PAIRS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=2, max_size=30).map(np.transpose)


def found(labels, scored, **task):
    frame = pl.DataFrame({LABEL: labels.astype(float)})
    return figures(Table(Task(name="t", **task), "t", frame, pl.DataFrame()), pl.DataFrame(scored))


@seeded
@given(PAIRS.filter(lambda pairs: len(set(pairs[0] == 1)) == 2))
def test_detection_figures_are_scikit_learns_with_tied_scores(pairs):
    truth, scores = pairs[0] == 1, pairs[1] / 2
    ours = found(truth, {"score": scores, "alert": 1 * (scores > 0.7)})
    assert ours["auroc"] == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert ours["auprc"] == pytest.approx(metrics.average_precision_score(truth, scores))
    assert ours["f1"] == pytest.approx(metrics.f1_score(truth, scores > 0.7))


@seeded
@given(PAIRS)
def test_prediction_figures_are_scikit_learns(pairs):
    truth, said = pairs
    ours = found(truth, {"prediction": said.astype(float)}, kind="regression")
    assert ours == pytest.approx({"mae": metrics.mean_absolute_error(truth, said), "r2": metrics.r2_score(truth, said)})
    ours = found(truth, {"prediction": list(map(str, said))}, kind="classification", classes=tuple("0123"))
    assert ours["f1"] == pytest.approx(metrics.f1_score(truth, said, labels=np.unique(truth), average="macro"))
