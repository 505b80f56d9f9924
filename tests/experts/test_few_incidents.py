"""A handful of known incidents, under privacy."""

import campuses
import numpy as np
import polars as pl
import pytest

import homeroom
from homeroom.experts.mixtures import mean_shift
from homeroom.models import mixtures


def test_passes_count_incidents_with_the_noise_that_they_state():
    rng, found = np.random.default_rng(0), []
    exact = mean_shift.vectors(mixtures.standard(3), np.full((10, 3), 5.0), np.ones(10))["shift"].sum(axis=0)
    for _ in range(2000):
        shift = mean_shift.start(3)
        for _ in range(4):
            shift = mean_shift.update(shift, {"shift": exact + rng.normal(0, 4, 4)}, 4.0)
        found.append(mean_shift.counted(shift))
    counts, stated = np.array(found).T
    assert counts.mean() == pytest.approx(10, abs=0.3)
    assert counts.std() == pytest.approx(stated[0], rel=0.05)
    assert stated[0] == pytest.approx(4 / 0.4 / 4**0.5)


def test_ten_in_one_room_raise_another_rooms_recall(tmp_path):
    def recall(known, seed):
        rng = np.random.default_rng(seed)
        frames = {f"room-{room}": {"link": campuses.link(rng, 300, known * (room == 0))} for room in range(6)}
        out, noise = tmp_path / f"{known}-{seed}" / "run", np.random.default_rng(seed)
        run = homeroom.train(frames, out, settings=campuses.settings("link"), generator=noise)
        scored = homeroom.score_rows(run, "room-1", "link", campuses.link(rng, 2100, 100))
        return scored["alert"][:100].mean(), scored["alert"][100:].mean()

    none, ten = (np.mean([recall(known, seed) for seed in range(4)], axis=0) for known in (0, 10))
    assert ten[0] > none[0] + 0.15
    assert max(none[1], ten[1]) < 0.025


def test_a_small_wide_task_shares_one_gaussian_and_keeps_its_budget(tmp_path):
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(3, 32))

    def wide(rows):
        return pl.DataFrame(rng.normal(size=(rows, 3)) @ loadings + rng.normal(0, 0.5, (rows, 32)))

    run = homeroom.train({f"room-{room}": {"t": wide(90)} for room in range(10)}, tmp_path / "run", generator=rng)
    assert run.shared.models["t"].states["mixtures"].mixtures == ()
    assert "mixtures" in run.cell("room-0", "t").model.panel.shared
    normal = wide(1000)
    parted = normal.select(pl.nth(column).shuffle(seed=column) for column in range(32))
    alerts = [
        [homeroom.score_rows(run, f"room-{room}", "t", rows)["alert"].mean() for room in range(10)]
        for rows in (normal, parted)
    ]
    assert np.mean(alerts[0]) < 0.03
    assert np.mean(alerts[1]) > 0.8
