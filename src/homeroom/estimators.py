"""scikit-learn estimators for one task. They work in memory, and keep no ledger: each `fit` spends its ε anew."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from homeroom.api.cells import fit_room
from homeroom.api.options import overridden
from homeroom.api.stages import each, unobserved
from homeroom.campus.schema import Number, Task
from homeroom.campus.settings import Kind, Settings
from homeroom.campus.table import DEVICE, GROUP, LABEL, PERSON, TIME, Table
from homeroom.cores import one_blas_thread
from homeroom.errors import HomeroomError
from homeroom.experts import recipe_for
from homeroom.federation.in_memory import InMemory
from homeroom.privacy.accounting import epsilon_of
from homeroom.scoring.fitting import Unfit
from homeroom.scoring.room_model import RoomModel

__all__ = ["FederatedClassifier", "FederatedDetector", "FederatedRegressor"]

_TASK = "task"
_ARRAYS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class _Federated(BaseEstimator):
    """`epsilon=None` trains without privacy. `random_state` seeds the starting point, never the noise.

    After `fit`, `epsilon_` is what was spent, `shared_` says whether the rooms had enough units to learn together, and
    `gains_` has each room's held-out figure alone and together.
    """

    _kind: ClassVar[Kind]

    def __init__(
        self,
        *,
        epsilon: float | None = 4.0,
        delta: float = 1e-5,
        method: str = "p-admm",
        experts: Sequence[str] | None = None,
        random_state: int = 0,
    ) -> None:
        self.epsilon, self.delta, self.method, self.experts = epsilon, delta, method, experts
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.non_deterministic = True
        return tags

    def _settings(self) -> Settings:
        training = {"method": self.method, "experts": self.experts, "seed": self.random_state}
        return overridden(Settings(), training=training, privacy={"epsilon": self.epsilon, "delta": self.delta})

    def _fit(self, x: np.ndarray, labels: np.ndarray | None, rooms: Any, people: Any, classes: int = 0) -> Self:
        self._task = Task(
            name=_TASK,
            kind=self._kind,
            numbers=tuple(Number(name=f"x{column}") for column in range(x.shape[1])),
            label=None if labels is None else "label",
            classes=tuple(map(str, range(classes))),
            person=None if people is None else "person",
        )
        table = self._table(x, labels, None if people is None else _names(people, len(x), "people"))
        tables = {room: table.take(rows) for room, rows in _by_room(rooms, len(x)).items()}
        try:
            self._learn(tables, self._settings())
        except (HomeroomError, Unfit) as error:
            raise ValueError(f"Cannot fit {len(x)} sample(s) in {len(tables)} room(s): {error}") from error
        return self

    def _learn(self, tables: dict[str, Table], settings: Settings) -> None:
        recipe = recipe_for(settings.training, None if self.epsilon is None else settings.privacy)
        shared, self.epsilon_ = None, 0.0
        if recipe.method.shares and len(tables) > 1:
            campus = {room: {_TASK: table} for room, table in tables.items()}
            gate = (training := InMemory(recipe)).gate(campus)
            with one_blas_thread():
                shared = training.run(campus, gate).models.get(_TASK)
            self.epsilon_ = epsilon_of(gate.spent, self.delta) if recipe.privacy else np.inf

        def fit(room: str) -> RoomModel:
            others = [table for other, table in tables.items() if recipe.method.pools and other != room]
            return fit_room(tables[room], settings, shared, others)

        self.models_ = dict(zip(tables, each("", fit, list(tables), unobserved), strict=True))
        self.shared_, self.gains_ = shared is not None, {room: model.gain for room, model in self.models_.items()}

    def _table(self, x: np.ndarray, labels: np.ndarray | None = None, people: np.ndarray | None = None) -> Table:
        frame = pl.DataFrame(x, self._task.feature_names, orient="row", nan_to_null=True).with_columns(
            pl.lit(None if labels is None else pl.Series(labels, nan_to_null=True), pl.Float64).alias(LABEL),
            pl.lit(None, pl.Datetime("us", "UTC")).alias(TIME),
            pl.lit(None if people is None else pl.Series(people), pl.String).alias(PERSON),
            pl.lit(None, pl.String).alias(DEVICE),
            pl.lit(None, pl.Int32).alias(GROUP),
        )
        return Table(self._task, "X", frame, pl.DataFrame())

    def _judged(self, X: Any, rooms: Any, judge: Callable[[RoomModel, Table], np.ndarray]) -> np.ndarray:
        check_is_fitted(self, "models_")
        table = self._table(validate_data(self, X, reset=False, **_ARRAYS))
        places = _by_room(rooms, len(table))
        if unknown := places.keys() - self.models_.keys():
            which = "Give `rooms`" if rooms is None else f"Room {min(unknown)!r} was not in `fit`"
            raise ValueError(f"{which}: each row is judged by its own room's model.")
        found = np.concatenate([judge(self.models_[room], table.take(rows)) for room, rows in places.items()])
        return found[np.argsort(np.concatenate(list(places.values())))]


class FederatedDetector(OutlierMixin, _Federated):
    """Each room's anomaly detector. `budget` is the share of normal rows that may raise a false alert."""

    _kind = "anomaly"

    def __init__(
        self,
        *,
        budget: float = 0.01,
        epsilon: float | None = 4.0,
        delta: float = 1e-5,
        method: str = "p-admm",
        experts: Sequence[str] | None = None,
        random_state: int = 0,
    ) -> None:
        super().__init__(epsilon=epsilon, delta=delta, method=method, experts=experts, random_state=random_state)
        self.budget = budget

    def _settings(self) -> Settings:
        return overridden(super()._settings(), alerts={"budget": self.budget})

    def fit(self, X: Any, y: Any = None, *, rooms: Any = None, people: Any = None) -> Self:
        """`y` marks known incidents: 1 among zeros, or -1 among ones as `predict` does."""
        x, self.offset_ = validate_data(self, X, **_ARRAYS), 0.0
        if y is None:
            return self._fit(x, None, rooms, people)
        values = set(np.unique(y := np.asarray(y, float)))
        if y.shape != (len(x),) or not (values <= {0, 1} or values <= {-1, 1}):
            raise ValueError("`y` must have a value for each row: 1 for an incident among 0s, or -1 among 1s.")
        return self._fit(x, 1.0 * (y == (1 if 0 in values else -1)), rooms, people)

    def score_samples(self, X: Any, *, rooms: Any = None) -> np.ndarray:
        """Lower is stranger. Each room's threshold lies at 0, so `offset_` is 0."""
        alerts = self._settings().alerts

        def margin(model: RoomModel, table: Table) -> np.ndarray:
            assert model.normal is not None
            return model.normal.cut(alerts) - model.scores(table, None).values

        return self._judged(X, rooms, margin)

    def decision_function(self, X: Any, *, rooms: Any = None) -> np.ndarray:
        return self.score_samples(X, rooms=rooms)

    def predict(self, X: Any, *, rooms: Any = None) -> np.ndarray:
        """-1 for an alert, else 1."""
        return np.where(self.score_samples(X, rooms=rooms) < 0, -1, 1)

    def fit_predict(self, X: Any, y: Any = None, *, rooms: Any = None, people: Any = None) -> np.ndarray:
        return self.fit(X, y, rooms=rooms, people=people).predict(X, rooms=rooms)


class FederatedClassifier(ClassifierMixin, _Federated):
    """Each room's classifier. Which classes occur in `y` is taken to be public."""

    _kind = "classification"

    def fit(self, X: Any, y: Any, *, rooms: Any = None, people: Any = None) -> Self:
        x, y = validate_data(self, X, y, **_ARRAYS)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("`y` has only one class.")
        return self._fit(x, labels.astype(float), rooms, people, len(self.classes_))

    def predict_proba(self, X: Any, *, rooms: Any = None) -> np.ndarray:
        return self._judged(X, rooms, RoomModel.predictions)

    def predict(self, X: Any, *, rooms: Any = None) -> np.ndarray:
        chosen = self.predict_proba(X, rooms=rooms).argmax(axis=1)
        return self.classes_[chosen]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, rooms: Any = None) -> float:
        return float(accuracy_score(y, self.predict(X, rooms=rooms), sample_weight=sample_weight))


class FederatedRegressor(RegressorMixin, _Federated):
    """Each room's regressor."""

    _kind = "regression"

    def fit(self, X: Any, y: Any, *, rooms: Any = None, people: Any = None) -> Self:
        x, y = validate_data(self, X, y, y_numeric=True, **_ARRAYS)
        return self._fit(x, y.astype(float), rooms, people)

    def predict(self, X: Any, *, rooms: Any = None) -> np.ndarray:
        return self._judged(X, rooms, RoomModel.predictions)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, rooms: Any = None) -> float:
        return float(r2_score(y, self.predict(X, rooms=rooms), sample_weight=sample_weight))


def _names(values: Any, rows: int, argument: str) -> np.ndarray:
    names = np.asarray(values)
    if names.shape != (rows,) or any(name is None or name != name for name in names.tolist()):
        raise ValueError(f"`{argument}` must have one name for each of the {rows} rows, and none missing.")
    return names.astype(str)


def _by_room(rooms: Any, rows: int) -> dict[str, np.ndarray]:
    """Without `rooms`, all rows are of one room."""
    names, places = np.unique(np.full(rows, "") if rooms is None else _names(rooms, rows, "rooms"), return_inverse=True)
    return dict(
        zip(names.tolist(), np.split(np.argsort(places, kind="stable"), np.cumsum(np.bincount(places))), strict=False)
    )
