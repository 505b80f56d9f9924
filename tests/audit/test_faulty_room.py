import numpy as np
import polars as pl
import pytest

import homeroom
from homeroom.federation import fairness
from homeroom.scoring.faults import DOUBT, _column_fault

SETTINGS = {"tasks": {"t": {"kind": "classification", "classes": [0, 1]}}, "training": {"experts": ["network"]}}
FAULTS = {
    "swapped": pl.col("label").xor(1),
    "another unit": pl.col("a", "b") * 1000,
    "empty": pl.col("a") * np.nan,
    "never change": pl.lit(25.0).alias("a"),
}


def room(seed):
    x = np.random.default_rng(seed).standard_normal((300, 2))
    return pl.DataFrame({"a": 20 + 3 * x[:, 0], "b": 50 + 9 * x[:, 1], "label": 1 * (x.sum(axis=1) > 0)})


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_room_is_told_and_costs_the_others_little(tmp_path, fault):
    campus = {f"r{seed}": {"t": room(seed)} for seed in range(8)}
    campus["r3"]["t"] = campus["r3"]["t"].with_columns(FAULTS[fault])
    run = homeroom.train(campus, tmp_path / "run", settings=SETTINGS, generator=np.random.default_rng(0))
    doubts = [note for place in run.places for note in run.cell(*place).notes if DOUBT in note.text]
    assert [(note.room, fault in note.text) for note in doubts] == [("r3", True)]
    assert (
        homeroom.evaluate(run, {"r0": {"t": pl.concat(map(room, range(99, 109)))}}).overall["accuracy"] > 0.95
    )  # the rule allows 1
    if fault == "swapped":
        assert run.shared.history[-1].rooms["t"][3] < 0.02


@pytest.mark.parametrize(("value", "usual", "doubted"), [(1, (1, 3), False), (2, (1, 3), True), (1, (400, 900), True)])
def test_only_a_count_may_rest_at_one(value, usual, doubted):
    assert bool(_column_fault(np.full(50, float(value)), np.linspace(*usual, 65))) == doubted


@pytest.mark.parametrize(
    ("loss", "noise", "turned_down"), [(1.4, 0.05, True), (0.95, 0.0, False), (1.4, 0.5, False), (1.4, np.inf, False)]
)
def test_only_a_loss_that_is_surely_worse_than_a_constant_loses_weight(loss, noise, turned_down):
    rooms = fairness.Weights(np.full(4, 0.25), np.ones(4), np.array([0.5, 0.6, 0.55, loss]))
    ratios = fairness.distrust(rooms, np.full(4, noise)).ratios
    assert ratios[3] / ratios[0] == pytest.approx(fairness.DISTRUST if turned_down else 1)
    assert ratios.mean() == pytest.approx(1)
