import numpy as np
import polars as pl
import pytest

from homeroom.campus.settings import parse_settings


@pytest.fixture(scope="session")
def settings():
    """ε and δ are the defaults. Few rounds keep the runs short."""
    tasks = {
        "band": {"label": "label", "person": "pupil"},
        "marks": {"kind": "classification", "classes": ["a", "b", "c"], "group": "sex", "groups": ["F", "M"]},
    }
    tasks["marks"]["person"] = "pupil"
    return parse_settings({"tasks": tasks, "training": {"rounds": 6}}, "test")


@pytest.fixture(scope="session")
def frames():
    """Three rooms with pupils enough to be learnt together, in two tasks of people and one of rows."""

    def frames(pupils=250, seed=0):
        rng, campus = np.random.default_rng(seed), {}
        for room in ("r1", "r2", "r3"):
            ids = [f"{room}-p{pupil}" for pupil in range(pupils)]
            x = rng.standard_normal((2 * pupils, 7))
            campus[room] = {
                "band": pl.DataFrame(
                    {"pupil": ids * 2, "a": 70 + 9 * x[:, 0], "b": x[:, 0] + x[:, 1], "label": 1 * (x[:, 1] > 2)}
                ),
                "marks": pl.DataFrame(
                    {
                        "pupil": ids,
                        "sex": rng.choice(["F", "M"], pupils),
                        "c": 50 + 9 * x[:pupils, 2],
                        "d": 20 + x[:pupils, 3],
                        "course": rng.choice(["art", "law"], pupils),
                        "label": np.array(["a", "b", "c"])[np.digitize(x[:pupils, 2], [-0.5, 0.5])],
                    }
                ),
                "air": pl.DataFrame({"e": 1013 + 30 * x[:, 4], "f": 40 + 5 * x[:, 5], "g": 9 + x[:, 6]}),
            }
        return campus

    return frames
