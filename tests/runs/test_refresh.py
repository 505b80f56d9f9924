"""When a refresh lets a model stand."""

import campuses
import numpy as np
import polars as pl
import pytest

import homeroom
from homeroom.api import cells
from homeroom.rights import erasure

AIR = campuses.air(np.random.default_rng(0), 48 * 14)
TRAINED, DAY = AIR.head(48 * 10), AIR[48 * 10 : 48 * 11]


def fitted(run, room="a", task="air"):
    """The rows that the model was fitted on, and those that the room has."""
    cell = homeroom.Run(run.folder).cell(room, task)
    return cell.basis.rows, cell.rows


@pytest.fixture
def run(tmp_path):
    return homeroom.train({"a": {"air": TRAINED}}, tmp_path / "run")


def test_an_ordinary_day_is_remembered_as_scoring_would_remember_it(run, tmp_path):
    scored = homeroom.train({"a": {"air": TRAINED}}, tmp_path / "scored")
    homeroom.score_rows(scored, "a", "air", DAY, remember=True)
    homeroom.refresh(run, {"a": {"air": pl.concat([TRAINED, DAY])}})
    assert fitted(run) == (480, 528)
    one, other = (homeroom.score_rows(each, "a", "air", AIR[528:]) for each in (run, scored))
    assert one.equals(other)


def test_days_add_up_to_a_new_fit(run):
    for days, expected in ((11, 480), (12, 576), (13, 576)):
        assert fitted(homeroom.refresh(run, {"a": {"air": AIR.head(48 * days)}})) == (expected, 48 * days)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (pl.concat([TRAINED, DAY]), {"full": True}),
        (pl.concat([TRAINED, DAY]), {"settings": {"holidays": ["2026-03-04"]}}),
        (pl.concat([TRAINED[1:], DAY]), {}),
        (pl.concat([TRAINED.with_columns(TRAINED["gas"].clone().scatter(7, 701.0)), DAY]), {}),
        (pl.concat([TRAINED, DAY.with_columns(pl.col("warmth") + 4)]), {}),
    ],
    ids=["asked for", "settings", "a row gone", "a row corrected", "an odd day"],
)
def test_anything_else_brings_a_new_fit(run, rows, options):
    assert fitted(homeroom.refresh(run, {"a": {"air": rows}}, **options)) == (len(rows), len(rows))


@pytest.mark.parametrize("file", ["air.safetensors", "air.history.parquet"])
def test_a_lost_file_comes_back_though_no_row_changed(run, file):
    expected = homeroom.score_rows(run, "a", "air", DAY)
    (run.folder / "rooms/a" / file).unlink()
    assert homeroom.score_rows(homeroom.refresh(run.folder, {"a": {"air": TRAINED}}), "a", "air", DAY).equals(expected)


@pytest.mark.parametrize("surprising", [False, True])
def test_labels_are_learnt_at_once_where_the_model_gets_them_wrong(tmp_path, surprising):
    rng, settings = np.random.default_rng(0), {"tasks": {"marks": campuses.SETTINGS["tasks"]["marks"]}}
    rooms = {room: {"marks": campuses.marks(rng, 600)} for room in "ab"}
    run = homeroom.train(rooms, tmp_path / "run", settings=settings, privacy=False, rounds=20)
    more = campuses.marks(rng, 60).with_columns(pl.col("label") + 30 * surprising)
    homeroom.refresh(run, {"a": {"marks": pl.concat([rooms["a"]["marks"], more])}})
    assert fitted(run, task="marks") == (660 if surprising else 600, 660)


def test_forget_fits_the_pupils_room_again_and_no_other(tmp_path, monkeypatch):
    campus = campuses.write(tmp_path / "campus")
    run, fit, sources = homeroom.train(campus, tmp_path / "run"), cells.fit_room, []
    monkeypatch.setattr(cells, "fit_room", lambda table, *rest: sources.append(table.source) or fit(table, *rest))
    erasure.plan(run.folder, campus, person=pl.read_csv(campus / "room-1/pose.csv")["pupil"][3]).carry_out()
    assert fitted(run, "room-1", "pose") == (199, 199)
    assert sources == [str(campus / "room-1/pose.csv")]


def test_a_damaged_history_is_told_even_where_no_row_is_new(run):
    run.history_path("a", "air").write_bytes(b"half a file")
    with pytest.raises(homeroom.HomeroomError, match=r"air\.history\.parquet is damaged"):
        homeroom.refresh(run, {"a": {"air": TRAINED}})
