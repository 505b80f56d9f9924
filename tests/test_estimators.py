"""The estimators as scikit-learn expects them, and their accuracy on the real data that ships with it."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.ensemble import IsolationForest, RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from homeroom.estimators import FederatedClassifier, FederatedDetector, FederatedRegressor


class Unlabelled(FederatedDetector):
    """The checks give a detector arbitrary classes as `y`, where ours takes known incidents."""

    def fit(self, X, y=None, **rooms):
        return super().fit(X, **rooms)


@parametrize_with_checks(
    [Unlabelled(budget=0.1), FederatedClassifier(), FederatedRegressor()],
    expected_failed_checks=lambda _: {"check_outlier_contamination": "it has a budget in place of a contamination"},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def split(loader, rooms):
    x, y = loader(return_X_y=True)
    return train_test_split(x, y, np.arange(len(x)) % rooms, test_size=0.3, random_state=0)


def alone(make, x, y, rooms, test, test_rooms, method="predict"):
    found = np.empty(len(test))
    for room in np.unique(rooms):
        found[test_rooms == room] = getattr(make().fit(x[rooms == room], y[rooms == room]), method)(
            test[test_rooms == room]
        )
    return found


def test_rooms_that_share_digits_privately_beat_their_own_forests():
    x, test, y, truth, rooms, test_rooms = split(datasets.load_digits, 20)
    pipeline = make_pipeline(FunctionTransformer(np.sqrt), FederatedClassifier(epsilon=8))
    ours = pipeline.fit(x, y, federatedclassifier__rooms=rooms).predict(test, rooms=test_rooms)
    theirs = alone(lambda: RandomForestClassifier(30, random_state=0), x, y, rooms, test, test_rooms)
    assert np.mean(ours == truth) > max(0.85, np.mean(theirs == truth) + 0.08)
    assert pipeline[-1].shared_ and pipeline[-1].epsilon_ == pytest.approx(8)


def test_the_detector_finds_tumours_as_an_isolation_forest_does():
    x, test, y, truth, rooms, test_rooms = split(datasets.load_breast_cancer, 3)
    x, rooms = x[y == 1], rooms[y == 1]
    detector = FederatedDetector(budget=0.05).fit(x, rooms=rooms)
    theirs = alone(lambda: IsolationForest(random_state=0), x, rooms, rooms, test, test_rooms, "score_samples")
    assert roc_auc_score(truth, detector.score_samples(test, rooms=test_rooms)) > roc_auc_score(truth, theirs) - 0.02
    alerts = detector.predict(test, rooms=test_rooms) == -1
    assert alerts[truth == 1].mean() < 0.12 and alerts[truth == 0].mean() > 0.6


def test_the_regressor_predicts_diabetes_as_a_pooled_forest_does():
    x, test, y, truth, rooms, test_rooms = split(datasets.load_diabetes, 4)
    regressor = FederatedRegressor(epsilon=None).fit(x, y, rooms=rooms)
    assert (
        regressor.score(test, truth, rooms=test_rooms)
        > RandomForestRegressor(random_state=0).fit(x, y).score(test, truth) - 0.02
    )
    assert regressor.epsilon_ == np.inf


def test_too_few_people_spend_next_to_nothing_and_an_unknown_room_is_an_error():
    x, test, y, _, rooms, _ = split(datasets.load_digits, 4)
    model = FederatedClassifier().fit(x, y, rooms=rooms, people=10 * rooms + y)
    assert not model.shared_ and 0 < model.epsilon_ < 0.5
    with pytest.raises(ValueError, match="Room '9' was not in `fit`"):
        model.predict(test, rooms=np.full(len(test), 9))
    with pytest.raises(ValueError, match="Give `rooms`"):
        model.predict(test)
