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
    (campus / "without-consent.csv").write_text("学号,why\nS017,asked\n", encoding="utf-8")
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


def band_of(ids, column="pupil"):
    return f"{column},pulse\n" + "".join(f"{one},70\n" for one in ids)


def used(write, files, task="t"):
    campus = load_campus(write(files), Settings())
    table = campus.tables["a"].get(task)
    return table and table.frame[table.identity].to_list(), "\n".join(note.text for note in campus.notes)


@pytest.mark.parametrize(
    "text",
    [
        "person\nS017 Alice Wong\nBo Li (S018)\n",
        "person\nS017, S018\n",
        "person\nS017;S018\n",
        "person\nS017 S018\n",
        "Refusals, autumn term\n\nName;Student ID\nAlice Wong;s017\nBo Li;S018\n",
        "学号\nS017张三、S018李四\n",
    ],
)
def test_a_list_is_read_as_people_type_it_and_its_matches_are_counted(write, text):
    files = {
        "a/t.csv": band_of(["S016", "S017", "S018"]),
        "without-consent.csv": text,
        "a/without-consent.csv": "id\nS999",
    }
    ids, said = used(write, files)
    assert ids == ["s016"] and "without-consent.csv: 2 of its 3 ids were found" in said


@pytest.mark.parametrize(
    "files",
    [
        {"a/t.csv": band_of([20260017, 20260018], "card_id")},
        {"a/t/20260017.csv": "pulse\n70\n", "a/t/20260018.csv": "pulse\n70\n"},
        {"a/t.csv": "pupil,card_id,pulse\n1,20260017,70\n20260018,5,70\n"},
        {"a/t.csv": band_of([20260017, 20260018], "band_id")},
    ],
)
def test_a_numeric_id_is_matched_wherever_it_stands(write, files):
    assert used(write, files | {"without-consent.csv": "person\n20260017\n"})[0] == ["20260018"]


def test_an_id_that_excel_cut_to_fifteen_digits_still_matches(write):
    files = {
        "a/t.csv": band_of([110101201003074518, 110101201103074518]),
        "without-consent.csv": "person\n110101201003074000",
    }
    assert used(write, files)[0] == ["110101201103074518"]


@pytest.mark.parametrize(
    ("band", "listed", "why"),
    [
        (band_of([110101201003074518]), "1.10101E+17", "rounded the id in row 2 of without-consent.csv"),
        (band_of(["1.10101E+17"]), "110101201003074518", "rounded the ids in its files"),
        ("pulse\n70\n", "S017", "no column of pupils to match"),
        (band_of(["C4:7C:8D:00:00:01"], "mac"), "S017", "no column of pupils to match"),
    ],
)
def test_a_list_that_cannot_apply_stops_that_task_and_no_other(write, band, listed, why):
    files = {"a/t.csv": band, "a/iot.csv": "co2\n800\n", "without-consent.csv": f"person\n{listed}\n"}
    ids, said = used(write, files)
    assert ids is None and "NOT USED" in said and why in said
    assert used(write, files, "iot")[0] == [None]


def test_a_task_that_is_not_used_is_in_the_summary_and_loses_its_model(campus, tmp_path):
    for room in "ab":
        (campus / room / "iot.csv").write_text("co2\n" + "".join(f"{600 + i % 9}\n" for i in range(30)))
    run = homeroom.train(campus, tmp_path / "run")
    (campus / "without-consent.csv").write_text("person\n1.10101E+17\n")
    for done in (homeroom.refresh(run, campus), homeroom.train(campus, tmp_path / "new")):
        summary = homeroom.summarise(done)
        assert {task.task for task in summary.tasks if task.rooms} == {"iot"}
        assert any(note.startswith("band in a, b: NOT USED") for note in summary.notes)


def test_devices_named_after_pupils_can_be_matched_although_none_is_listed(write):
    assert used(write, {"a/t.csv": band_of(["band-S016"], "device"), "without-consent.csv": "person\nS017"})[0] == [
        "band-S016"
    ]


def test_with_a_list_of_those_who_agreed_nobody_else_is_used(campus, band, tmp_path):
    (campus / "a/iot.csv").write_text("co2\n" + "".join(f"{600 + i % 9}\n" for i in range(30)))
    (campus / "with-consent.csv").write_text("person\nS016 Al\nS017\nS020\n")
    (campus / "without-consent.csv").write_text("person\nS017\n")
    run = homeroom.train(campus, tmp_path / "run")
    assert {place: run.cell(*place).rows for place in run.places} == {
        ("a", "band"): 20,
        ("a", "iot"): 30,
        ("b", "band"): 20,
    }
    assert "with-consent.csv: 3 of its 3 ids were found in the readings" in homeroom.summarise(run).notes
    scored = homeroom.score_rows(homeroom.Run(run.folder), "a", "band", band(["S016", "S099"], days=1))
    assert scored["pupil"].to_list() == ["S016", None]


@pytest.mark.parametrize("name", ["alice_rest", "1773601000_alice", "Class10_alice", "alice wong"])
def test_a_refusal_holds_whatever_else_a_files_name_has(write, name):
    files = {f"a/t/{one}.csv": "pulse\n70\n" for one in (name, "bob_rest", "bob_running")}
    assert used(write, files | {"without-consent.csv": "person\nalice"})[0] == ["bob", "bob"]


@pytest.mark.parametrize(
    ("band", "text"),
    [
        (band_of([101, 102, 103]), "person\n101 102"),
        ("pupil,card_id,pulse\n1,101,70\n103,7,70\n", "card_id\n101"),
        (band_of([101, 103], "band_id"), "person\n101"),
        (band_of([101, 103]), "Name,Class,Our list\nAl Wong,103,101"),
        (band_of([101, 103]), "person\n101 Al Wong (Year 103)"),
    ],
)
def test_short_ids_are_matched_too(write, band, text):
    assert used(write, {"a/t.csv": band, "without-consent.csv": text})[0] == ["103"]


def test_an_agreement_lets_in_nobody_else(write):
    band = {"a/t.csv": band_of([8, 9, 12])}
    assert used(write, band | {"with-consent.csv": "person\n9 Alice Wong 12 (Year 8)"})[0] == ["9"]
    with pytest.raises(homeroom.HomeroomError, match="row 2 says yes or no"):
        used(write, band | {"with-consent.csv": "person,consent\n8,no\n9,yes"})
