import shutil

import campuses
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import homeroom
from homeroom import score_rows

NEW = campuses.frames(seed=1, rows=400, first=300)
TASKS = ["air", "pose", "marks", "link"]


def same(first, second):
    assert_frame_equal(first, second, rel_tol=1e-5, abs_tol=1e-6)


def changed(frame, row, **values):
    at = pl.int_range(pl.len()) == row
    return frame.with_columns(**{name: pl.when(at).then(value).otherwise(name) for name, value in values.items()})


def test_every_kind_of_task_is_learnt_together_and_well(run):
    assert set(run.manifest.together) == set(TASKS)
    tasks = homeroom.evaluate(run, {"room-0": NEW["room-0"]}).tasks.rows_by_key("task", named=True, unique=True)
    assert tasks["pose"]["f1"] > 0.85
    assert tasks["marks"]["r2"] > 0.9
    assert tasks["link"]["auprc"] > 0.6


def test_the_share_of_alerts_follows_the_budget_and_what_happened(run):
    rows, before = campuses.air(np.random.default_rng(2), 3000, 300), campuses.contents(run.folder)
    rates = [score_rows(run, "room-0", "air", rows, budget=budget)["alert"].mean() for budget in (0.01, 0.05, 0.2)]
    np.testing.assert_allclose(rates, [0.01, 0.05, 0.2], rtol=0.5, atol=0.01)
    assert score_rows(run, "room-0", "air", rows[:20].with_columns(pl.col("gas") * 3))["alert"].mean() > 0.9
    assert campuses.contents(run.folder) == before


def test_a_budget_of_episodes_bounds_the_episodes(run):
    rows = campuses.air(np.random.default_rng(2), 48 * 60, 300)
    times = rows.filter(score_rows(run, "room-0", "air", rows, episodes_per_day=1)["alert"] == 1)["time"]
    assert 15 < (times.diff().dt.total_minutes() >= 60).sum() < 120


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=4)
@given(count=st.integers(1, 399))
def test_later_rows_never_change_earlier_scores(run, task, count):
    rows = NEW["room-0"][task]
    same(score_rows(run, "room-0", task, rows[:count]), score_rows(run, "room-0", task, rows)[:count])


@pytest.mark.parametrize("task", ["pose", "marks", "link"])
def test_a_row_scores_the_same_alone_and_in_a_batch(run, task):
    rows = NEW["room-0"][task][:12].with_columns(pl.col(pl.Float64).shift(1))
    same(
        pl.concat(score_rows(run, "room-0", task, rows[[row]]) for row in range(12)),
        score_rows(run, "room-0", task, rows),
    )


def test_remembered_history_makes_two_days_score_like_one_file(run, tmp_path):
    own, rows = homeroom.Run(shutil.copytree(run.folder, tmp_path / "run")), NEW["room-0"]["air"]
    whole, forgetful = score_rows(own, "room-0", "air", rows), score_rows(own, "room-0", "air", rows[350:])
    homeroom.score(own, {"room-0": {"air": rows[:350]}}, remember=True)
    same(score_rows(homeroom.Run(own.folder), "room-0", "air", rows[350:]), whole[350:])
    assert not np.allclose(forgetful["score"], whole["score"][350:])


def test_rows_newest_first_score_as_they_do_oldest_first(run):
    rows = NEW["room-0"]["air"]
    same(score_rows(run, "room-0", "air", rows.reverse()).reverse(), score_rows(run, "room-0", "air", rows))


@pytest.mark.parametrize("task", TASKS)
def test_columns_match_by_name(run, task):
    rows = NEW["room-0"][task]
    same(score_rows(run, "room-0", task, rows[:, ::-1]), score_rows(run, "room-0", task, rows))


@pytest.mark.parametrize(
    ("room", "task"), [("room-0", "air"), ("room-3", "air"), ("room-0", "link"), ("room-3", "link")]
)
@settings(max_examples=6)
@given(values=st.lists(st.none() | st.floats(), min_size=3, max_size=3))
def test_any_values_give_finite_scores(run, room, task, values):
    rows = NEW[room][task][:10]
    names = [name for name, kind in rows.schema.items() if kind == pl.Float64]
    rows = changed(rows, 5, **{name: pl.lit(value, pl.Float64) for name, value in zip(names, values, strict=True)})
    assert score_rows(run, room, task, rows)["score"].is_finite().all()


def test_a_missing_reading_is_no_alert_and_a_blank_row_says_so(run):
    rows = changed(changed(NEW["room-0"]["air"], 12, gas=None), 20, gas=None, warmth=None, pressure=None)
    scored = score_rows(run, "room-0", "air", rows)
    assert (scored["alert"][12], scored["alert"][20], scored["reason"][20]) == (0, 0, "the row has no readings")


def test_a_pupil_without_consent_gets_no_prediction(run):
    rows = NEW["room-0"]["pose"][:3]
    scored = homeroom.score(run, {"room-0": {"pose": rows}, "without-consent": [rows["pupil"][1]]})
    assert scored.frames["room-0"]["pose"]["prediction"].is_null().to_list() == [False, True, False]


def test_scores_keep_rising_far_outside_the_bins(run):
    rows = pl.DataFrame({"a": [-30.0, -1e3, -1e6, -1e12], "b": 0.0, "c": 0.0})
    scored = score_rows(run, "room-0", "link", rows)
    assert scored["score"].is_sorted()
    assert scored["alert"].to_list() == [1] * 4


def test_a_reason_names_the_reading_its_value_and_what_was_expected(run):
    rows = NEW["room-0"]["air"]
    row = rows["gas"][100:].arg_min() + 100  # 880 is an ordinary value, but not at this hour or warmth
    reason = score_rows(run, "room-0", "air", changed(rows, row, gas=880.0))["reason"][row]
    said, expected = reason.split(")")[0].split(" (expected about ")
    assert said in ("gas is 880", f"warmth is {rows['warmth'][row]:.6g}")
    assert float(expected) == pytest.approx(500 if "gas" in said else 22.8, rel=0.08)
    reason = score_rows(run, "room-0", "air", changed(rows, row, pressure=1100.0))["reason"][row]
    assert reason.startswith("pressure is 1100 (expected about 101")


def test_a_stuck_sensor_is_named(run):
    rows = NEW["room-0"]["air"][:60].with_columns(pressure=1013.5)
    assert score_rows(run, "room-0", "air", rows)["reason"][-1] == "pressure has stayed at 1013.5 for 60 readings"


def test_pandas_frames_come_back_as_pandas_with_their_index(run):
    rows = NEW["room-0"]["pose"].to_pandas().set_axis(range(1000, 1400))
    scored = homeroom.score(run, {"room-0": {"pose": rows}}).frames["room-0"]["pose"]
    assert isinstance(scored, pd.DataFrame)
    assert list(scored.columns) == ["pupil", "prediction"]
    assert (scored.prediction == rows.label).mean() > 0.85


def test_rows_without_a_model_are_counted(run):
    notes = homeroom.score(run, {"room-3": NEW["room-3"]}).notes
    assert any(note.task == "marks" and note.text.startswith("400 rows have no model") for note in notes)
    with pytest.raises(homeroom.HomeroomError, match="no model for any room"):
        homeroom.score(run, {"attic": NEW["room-3"]})


@pytest.mark.parametrize("experts", [None, ["mixtures"]])
def test_small_rooms_with_many_columns_that_learn_alone_keep_to_the_budget(tmp_path, experts):
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(20, 20))
    rooms = {room: {"t": pl.DataFrame(rng.normal(size=(60, 20)) @ mixing)} for room in "abc"}
    run = homeroom.train(rooms, tmp_path / "run", experts=experts, method="alone")
    new = pl.DataFrame(rng.normal(size=(1000, 20)) @ mixing)
    assert np.mean([score_rows(run, room, "t", new)["alert"].mean() for room in rooms]) < 0.05
