import polars as pl
import pytest

import homeroom
from homeroom.campus.loading import load_campus
from homeroom.campus.settings import Settings


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_training_with_a_list_is_training_without_those_rows(band, tmp_path):
    rows, options = band(), {"privacy": False, "experts": ["mixtures", "own", "context"]}
    homeroom.train({"a": {"band": rows}, "without-consent": [" s017"]}, tmp_path / "listed", **options)
    homeroom.train({"a": {"band": rows.filter(pl.col("pupil") != "S017")}}, tmp_path / "absent", **options)
    listed, absent = contents(tmp_path / "listed"), contents(tmp_path / "absent")
    for name in (name for name in absent if name.name in ("model.safetensors", "band.history.parquet")):
        assert listed[name] == absent[name]
    assert not any(b"s017" in content.lower().replace(b"s0170", b"") for content in listed.values())
    assert b"sha256:" not in listed[next(name for name in listed if name.name == "run.json")]


def test_the_run_remembers_whom_to_leave_out_until_a_list_says_otherwise(campus, band, tmp_path):
    (campus / "without-consent.csv").write_text("学号,why\nS017,asked\n")
    run, rows = homeroom.train(campus, tmp_path / "run").folder, band().with_columns(label=0)
    theirs = rows["pupil"] == "S017"

    def scored():
        frame = homeroom.score(run, {"a": {"band": rows}}, remember=True).frames["a"]["band"]
        assert frame.equals(homeroom.score_rows(homeroom.Run(run), "a", "band", rows))
        return frame

    assert scored().filter(theirs).select("time", "device", "pupil", "alert").unique().rows() == [(None, None, None, 0)]
    assert scored().filter(~theirs)["pupil"].equals(rows.filter(~theirs)["pupil"])
    assert homeroom.evaluate(run, {"a": {"band": rows}}).cells["rows"].item() == 40
    assert homeroom.refresh(run, {"a": {"band": rows}}).cell("a", "band").rows == 40
    assert "s017" not in pl.read_parquet(run / "rooms/a/band.history.parquet")["@person"]

    (campus / "without-consent.csv").write_text("person\n")
    assert homeroom.refresh(run, campus).cell("a", "band").rows == 60
    assert scored().filter(theirs)["alert"].len() == scored().filter(theirs)["pupil"].count() == 20


def test_a_long_table_publishes_no_quantity_of_someone_without_consent():
    rows = pl.DataFrame(
        {"entity_id": ["sensor.s017_hr", "sensor.door"], "state": 1, "last_changed": "2026-03-02 08:00"}
    )
    loaded = load_campus({"a": {"t": rows}, "without-consent": ["S017"]}, Settings())
    assert loaded.schema.tasks["t"].feature_names == ["sensor.door"]


def test_a_room_in_which_nobody_consents_is_skipped(campus):
    (campus / "without-consent.csv").write_text("person\nS020\n")
    (campus / "b/without-consent.csv").write_text("person\nS021\n")
    assert list(load_campus(campus, Settings()).tables) == ["a"]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("without-consent.csv", "S017\nS016\n", "Start it with the line: person"),
        ("Without_Consent.xlsx", "", "Save the list as without-consent.csv"),
        ("without-consent.csv", "person\nS016\nS017\nS0170\nS020\nS021\n", "Every row"),
    ],
)
def test_a_list_that_cannot_be_right_stops_the_reading(campus, name, text, said):
    (campus / name).write_text(text)
    with pytest.raises(homeroom.HomeroomError, match=said):
        load_campus(campus, Settings())
