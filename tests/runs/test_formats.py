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
        if name == "air" and run.manifest.format < 4 and run.cell("room-0", name).model.memory:
            # It now follows its readings, which moves its scores a little.
            assert np.corrcoef(now["score"], then["score"])[0, 1] > 0.9
            now, then = now.drop("score"), then.drop("score")
        assert_frame_equal(*(rows.with_columns(pl.col("^reason$").is_null()) for rows in (now, then)), abs_tol=1e-4)


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name)
def test_a_stored_run_reports_and_refreshes_with_its_shared_model_and_spends_nothing(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    tasks, run = ["air", "link", "pose"], homeroom.Run(copy / "run")
    campus = run.manifest.campus  # only one room's files were kept
    run.manifest.model_copy(update={"campus": campus.model_copy(update={"rooms": {"room-0": tuple(tasks)}})}).write(
        run.folder
    )
    run.reopen()
    new, test = (campuses.frames(seed, rooms=1, tasks=tasks, first=200 * seed) for seed in (5, 6))
    before = homeroom.evaluate(run, test).tasks
    assert homeroom.report(run, tmp_path / "report.html", test=test).path.exists()
    homeroom.refresh(run, new)
    assert all(homeroom.Run(copy / "run").cell("room-0", task).model.panel.shared for task in tasks)
    after = homeroom.evaluate(copy / "run", test).tasks
    assert (after["worst"] > before["worst"] - 0.03).all()
    assert (copy / FILE_NAME).read_bytes() == (folder / FILE_NAME).read_bytes()


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3", "format-4"])
def test_a_stored_run_remembers_and_follows_its_readings(name, tmp_path):
    run = homeroom.Run(shutil.copytree(Path(__file__).with_name(name) / "run", tmp_path / "run"))
    rows = campuses.air(np.random.default_rng(0), 400, 300).with_columns(pl.col("warmth") + 3)
    whole = homeroom.score_rows(run, "room-0", "air", rows)
    parts = [homeroom.score_rows(run, "room-0", "air", part, remember=True) for part in rows.iter_slices(150)]
    assert_frame_equal(pl.concat(parts), whole, abs_tol=1e-4)
    assert whole["alert"][48:].mean() < 0.04 < whole["alert"][:20].mean()


def test_a_run_that_was_interrupted_under_format_1_keeps_its_model_and_ends_within_its_budget(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("interrupted-format-1"), tmp_path / "copy")
    frames, started = campuses.frames(tasks=["pose"]), homeroom.Run(folder / "run.unfinished").manifest.id
    before = Ledger(folder / FILE_NAME).spent_by(started)
    run = homeroom.train(frames, folder / "run", settings=campuses.settings("pose"), resume=True)
    assert (run.manifest.id, run.manifest.format, run.manifest.together) == (started, 5, ("pose",))
    assert before <= Ledger(folder / FILE_NAME).spent_by(started) <= cost_of(4, 1e-5) * (1 + 1e-9)
    assert homeroom.evaluate(run, campuses.frames(seed=1, tasks=["pose"])).overall["f1"] > 0.85
