import numpy as np
import pytest

from homeroom.campus.settings import AlertSettings
from homeroom.episodes.budget import opening_score
from homeroom.scoring.thresholds import NormalScores


@pytest.mark.parametrize("days", [7, 14])
def test_a_short_history_keeps_a_budget_that_its_highest_score_cannot(days):
    """An exponential score passes x with the chance exp(-x), so the true rate is known. The aim is half the budget."""
    alerts, histories = (
        AlertSettings(episodes_per_day=0.02),
        np.random.default_rng(0).exponential(size=(2000, 24 * days)),
    )
    normals = [NormalScores(hours, hours, days) for hours in np.sort(histories)]
    assert np.mean([24 * np.exp(-normal.cut(alerts)) for normal in normals]) > 0.06
    assert 0.0075 < np.mean([24 * np.exp(-opening_score(normal, alerts)) for normal in normals]) < 0.015


def test_without_times_about_one_normal_row_in_ten_thousand_is_sent():
    rows = np.sort(np.random.default_rng(0).exponential(size=(2000, 300)))
    scores = [opening_score(NormalScores(own, np.empty(0), 0), AlertSettings(episodes_per_day=0.1)) for own in rows]
    assert 5e-5 < np.mean(np.exp(-np.array(scores))) < 2e-4
