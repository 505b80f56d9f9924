import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import r2_score

from homeroom.experts.trees import growing as trees
from homeroom.models.encoder import Labels


def grown(x, labels, outputs, parts, count=5):
    """From the added sums of so many parts of the rows."""
    found = trees.start(count, outputs)
    for _ in range(trees.DEPTH):
        sums = []
        for rows in np.array_split(np.arange(len(x)), parts):
            visits = trees.still_open(found, x[rows], trees.at_roots(found, np.ones((len(rows), count), bool)))
            sums.append(trees.contribute(found, x[rows], Labels(*(part[rows] for part in labels)), visits, seed=0))
        total = {name: sum(part[name] for part in sums) for name in sums[0]}
        found = trees.update(found, total, x.shape[1], seed=0, fewest=4)
    return found


@given(st.integers(0, 2**32 - 1), st.integers(2, 70))
def test_rooms_sums_grow_the_trees_that_pooled_rows_would(seed, rooms):
    rng = np.random.default_rng(seed)
    x, classes = rng.integers(-50, 50, (60, 3)).astype(float), rng.integers(3, size=60)  # whole, so sums are exact
    labels = Labels(classes, np.ones(60), np.ones(60))
    np.testing.assert_equal(vars(grown(x, labels, 3, rooms)), vars(grown(x, labels, 3, 1)))


def test_a_leaf_holds_the_weighted_shares_of_the_rows_that_reach_it():
    rng = np.random.default_rng(0)
    x, classes, weights = rng.normal(size=(80, 2)), rng.integers(2, size=80), rng.uniform(1, 3, 80)
    found = grown(x, Labels(classes, np.ones(80), weights), 2, 1, count=1)

    def leaf(row, node=0):
        column = found.features[node]
        return node if column < 0 else leaf(row, found.children[node, int(row[column] > found.thresholds[node])])

    leaves = np.array([leaf(row) for row in x])
    expected = [np.average(classes[leaves == one], weights=weights[leaves == one]) for one in leaves]
    assert len(set(leaves)) > 10
    np.testing.assert_allclose(trees.predict(found, x)[:, 1], expected, atol=1e-6)


def test_regression_is_nearly_as_accurate_as_scikit_learns():
    x, y = make_friedman1(1200, noise=1, random_state=0)
    found = grown(x[:600], Labels(np.zeros(600, int), y[:600], np.ones(600)), 1, 1, count=40)
    reference = ExtraTreesRegressor(40, random_state=0).fit(x[:600], y[:600]).score(x[600:], y[600:])
    assert r2_score(y[600:], trees.predict(found, x[600:])[:, 0]) > reference - 0.06


def test_a_row_is_in_most_bags_but_never_all():
    bags = trees.bags(np.random.default_rng(0).random(2000), 100)
    assert 0.5 < bags.mean(axis=1).min() < bags.mean(axis=1).max() < 0.9
