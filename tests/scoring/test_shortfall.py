"""What the summary is told of a threshold that rests on too few rows."""

import numpy as np
import pytest

from homeroom.campus.settings import AlertSettings
from homeroom.scoring.thresholds import NormalScores


@pytest.mark.parametrize(
    ("rows", "strays", "rate"),
    [(30, 0, 1 / 31), (30, 1, 2 / 31), (120, 2, 3 / 121), (1000, 2, None)],
)
def test_a_small_rooms_rate_counts_the_scores_that_its_threshold_passes(rows, strays, rate):
    scores = np.r_[np.linspace(0, 1, rows - strays), 50 + np.arange(strays)]
    normal = NormalScores(scores, np.empty(0), 0.0)
    assert normal.shortfall(AlertSettings(budget=0.01)) == rate
