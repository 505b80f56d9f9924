import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier

from homeroom.experts.trees import boosting
from homeroom.models.encoder import Labels


def grown(x, classes, rooms=1, passes=boosting.PASSES):
    edges, found = np.quantile(x, np.linspace(0, 1, 17)[1:-1], axis=0).T, boosting.start(classes.max() + 1)
    for _ in range(passes):
        parts = [
            boosting.contribute(found, x[rows], edges, Labels(classes[rows], *np.ones((2, len(rows)))))["histograms"]
            for rows in np.array_split(np.arange(len(x)), rooms)
        ]
        found = boosting.update(found, {"histograms": sum(parts)}, edges)
    return found


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(2, 5))
def test_rooms_histograms_grow_the_trees_that_pooled_rows_would(seed, rooms):
    rng = np.random.default_rng(seed)
    x, classes = rng.normal(size=(200, 4)), rng.integers(3, size=200)
    apart, pooled = (boosting.predict(grown(x, classes, count, passes=4), x) for count in (rooms, 1))
    # Two splits may gain the same but for rounding, and then part a few rows differently.
    assert np.mean(np.isclose(apart, pooled, atol=1e-5)) > 0.9


def test_the_first_trees_take_the_newton_step_worked_out_on_paper():
    """Each side has 60 rows of one class at a chance of 1/2: a gradient of 30 and a Hessian of 15, as is the prior."""
    classes = np.arange(120) % 2
    chances = boosting.predict(grown(classes[:, None] * 1.0, classes, passes=4), np.array([[0.0], [1.0]]))
    odds = 2 * 3 * 0.25 * 30 / (15 + 15)  # both classes move, in three trees, by a quarter of the step
    np.testing.assert_allclose(np.log(chances[:, 1] / chances[:, 0]), [-odds, odds], rtol=1e-5)


def test_they_are_as_accurate_as_scikit_learns():
    x, classes = load_digits(return_X_y=True)
    said = boosting.predict(grown(x[:600], classes[:600]), x[600:]).argmax(axis=1)
    reference = HistGradientBoostingClassifier(max_iter=30, random_state=0).fit(x[:600], classes[:600])
    assert np.mean(said == classes[600:]) > reference.score(x[600:], classes[600:]) - 0.02


def test_a_room_without_rows_sends_zeros_of_the_usual_shape():
    edges = np.zeros((4, 5))
    none, some = (
        boosting.contribute(
            boosting.start(3), np.ones((rows, 4)), edges, Labels(np.zeros(rows, int), *np.ones((2, rows)))
        )
        for rows in (0, 7)
    )
    np.testing.assert_array_equal(none["histograms"], 0 * some["histograms"], strict=True)
