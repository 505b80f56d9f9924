"""What earlier releases stored must open in every later one. The folders here are never written again."""

import shutil
from pathlib import Path

import campuses
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import homeroom
from homeroom.privacy.accounting import cost_of
from homeroom.privacy.ledger import FILE_NAME, Ledger


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name)
def test_a_stored_run_scores_as_it_did_and_its_ledger_adds_up(folder, tmp_path):
    run = homeroom.Run(folder / "run")
    assert set(run.shared.models) == {"air", "link", "pose"}
    cost = cost_of(9, 1e-5) if run.manifest.guarantee else 0
    assert Ledger(folder / FILE_NAME).spent_by(run.manifest.id) == pytest.approx(cost)
    homeroom.score(run, folder / "new", tmp_path / "scored")
    for name in ("air", "link", "pose"):
        now, then = (pl.read_csv(root / f"scored/room-0/{name}.csv") for root in (tmp_path, folder))
        assert_frame_equal(*(rows.with_columns(pl.col("^reason$").is_null()) for rows in (now, then)), abs_tol=1e-4)


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3"])
def test_a_stored_run_remembers_as_it_did_and_follows_its_readings_after_a_refresh(name, tmp_path):
    run = homeroom.Run(shutil.copytree(Path(__file__).with_name(name) / "run", tmp_path / "run"))
    rows = campuses.air(np.random.default_rng(0), 400, 300).with_columns(pl.col("warmth") + 3)
    whole = homeroom.score_rows(run, "room-0", "air", rows)
    parts = [homeroom.score_rows(run, "room-0", "air", part, remember=True) for part in rows.iter_slices(150)]
    assert_frame_equal(pl.concat(parts), whole, abs_tol=1e-4)
    homeroom.refresh(run, {"room-0": {"air": campuses.air(np.random.default_rng(1), 300)}})
    assert homeroom.score_rows(run, "room-0", "air", rows)["alert"][48:].mean() < 0.04 < whole["alert"][48:].mean()


def test_a_run_that_was_interrupted_under_format_1_goes_on_within_its_budget(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("interrupted-format-1"), tmp_path / "copy")
    frames, started = campuses.frames(tasks=["pose"]), homeroom.Run(folder / "run.unfinished").manifest.id
    before = Ledger(folder / FILE_NAME).spent_by(started)
    run = homeroom.train(frames, folder / "run", settings=campuses.settings("pose"), resume=True)
    assert (run.manifest.id, run.manifest.format, run.manifest.together) == (started, 4, ("pose",))
    assert before < Ledger(folder / FILE_NAME).spent_by(started) <= cost_of(4, 1e-5) * (1 + 1e-9)
    assert homeroom.evaluate(run, campuses.frames(seed=1, tasks=["pose"])).overall["f1"] > 0.85
