"""What a school would run in Homeroom's place: scikit-learn and PyOD with their default settings.

python benchmarks/peers.py CAMPUS...     fits the default forests room by room, for benchmarks/speed.py to time
"""

import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble


def read(folder):
    """Each task's settings, and its frames by room."""
    tasks = tomllib.loads((folder.parent / "train/homeroom.toml").read_text())["tasks"]
    return {
        task: (settings, {path.parent.name: pd.read_csv(path) for path in sorted(folder.glob(f"*/{task}.csv"))})
        for task, settings in tasks.items()
    }


def features(frame, settings, columns=None):
    roles = ["label", *(settings.get(role) for role in ("time", "person", "device", "group"))]
    found = pd.get_dummies(frame.drop(columns=roles, errors="ignore")).astype(float)
    return found if columns is None else found.reindex(columns=columns, fill_value=0.0)


def models(settings):
    from pyod.models import gmm, iforest, knn
    from sklearn.neural_network import MLPClassifier

    if "label" not in settings:
        return {"PyOD kNN": knn.KNN, "PyOD Gaussian": gmm.GMM, "PyOD isolation forest": iforest.IForest}
    return {
        "forest": ensemble.RandomForestClassifier,
        "boosting": ensemble.HistGradientBoostingClassifier,
        "MLP": MLPClassifier,
    }


def answers(campus, pooled):
    """Yield the model's name, the task, the room's labels, and its scores or predictions."""
    tests = read(campus / "test")
    for task, (settings, rooms) in read(campus / "train").items():
        groups = [(pd.concat(rooms.values()), list(rooms))] if pooled else [(f, [room]) for room, f in rooms.items()]
        for frame, served in groups:
            x = features(frame, settings)
            mean, spread = x.mean(), x.std().replace(0, 1)
            for name, model in models(settings).items():
                fitted = model().fit(((x - mean) / spread).fillna(0).to_numpy(), frame.get("label"))
                for test in (tests[task][1][room] for room in served):
                    rows = ((features(test, settings, x.columns) - mean) / spread).fillna(0).to_numpy()
                    if settings.get("kind") == "classification":
                        said = fitted.predict(rows)
                    else:
                        said = (
                            fitted.predict_proba(rows)[:, 1] if "label" in settings else fitted.decision_function(rows)
                        )
                    yield name, task, test.label.to_numpy(), np.asarray(said)


if __name__ == "__main__":
    for campus in map(Path, sys.argv[1:]):
        for settings, rooms in read(campus / "train").values():
            for frame in rooms.values():
                forest = ensemble.RandomForestClassifier() if "label" in settings else ensemble.IsolationForest()
                forest.fit(features(frame, settings), frame.get("label"))
