import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from homeroom.federation import fairness

cells = st.lists(st.tuples(st.floats(1, 1e4), st.floats(0, 2)), min_size=1, max_size=12).map(np.array)


def test_one_ascent_worked_by_hand():
    # The mean loss is 0.5, so the excesses are −0.2 and 0.2, and with τ = 1/2 the odds move by exp(0.2).
    weights = fairness.ascend(fairness.even(2), np.array([50.0, 50.0]), np.array([0.4, 0.6]), np.zeros(2), 1.0)
    np.testing.assert_allclose(weights.shares * weights.ratios, [0.450166, 0.549834], atol=1e-6)


@given(cells)
def test_weights_stay_on_the_simplex_and_within_their_bounds(cells):
    weights = fairness.even(len(cells))
    for _ in range(20):
        weights = fairness.ascend(weights, cells[:, 0], cells[:, 1], np.zeros(len(cells)), 1.0)
    assert np.isclose(weights.shares @ weights.ratios, 1)
    assert weights.ratios.max() / weights.ratios.min() <= np.exp(2 * fairness.MOST_EXCESS) + 1e-9


def test_a_loss_drowned_in_noise_moves_nothing():
    weights = fairness.ascend(fairness.even(2), np.ones(2), np.array([0.1, 1.9]), np.full(2, 50.0), 1.0)
    np.testing.assert_allclose(weights.ratios, 1, atol=1e-3)


def test_lambda_mixes_the_mean_loss_with_the_worst_groups():
    worst = fairness.Weights(np.array([0.75, 0.25]), np.array([0.0, 4.0]))
    weights, losses = fairness.row_weights(fairness.even(1), worst, 0.3)[0, :2], np.array([1.0, 3.0])
    mean = worst.shares @ losses
    assert np.isclose(worst.shares @ (weights * losses), mean + 0.3 * (3 - mean))
