"""The unit of privacy, and what is public."""

import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import homeroom
from homeroom.campus.table import PERSON
from homeroom.cli import app
from homeroom.deploy.provision import public_schema
from homeroom.federation.rows import gather_campus

ROOMS = "abc"


def rows(ids, column, readings="pulse"):
    lines = [f"2026-03-02 08:{minute:02},{one},{70 + minute}\n" for one in ids for minute in range(5)]
    return f"time,{column},{readings}\n" + "".join(lines)


def bare(readings="pulse", start=0):
    return f"time,{readings}\n" + "".join(
        f"2026-03-{2 + start:02} 08:{minute:02},{70 + minute}\n" for minute in range(5)
    )


def planned(folder, *options):
    result = CliRunner().invoke(
        app, ["train", str(folder), "--out", str(folder / "run"), "--dry-run", "--json", *options]
    )
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["tasks"]


def each_persons_share(folder):
    job = homeroom.preview(folder, folder / "run")
    rows = gather_campus(job.tables, job.owners)["t"]
    return (
        pl.DataFrame({"who": rows.people, "share": rows.shares}).filter(rows.rooms == 0).group_by("who").sum()["share"]
    )


@pytest.mark.parametrize(
    "column",
    [
        "mac",
        "band_id",
        "name",
        "email",
        "subject_id",
        "subject",
        "Id",
        "Schüler",
        "élève",
        "card_id",
        "first_name",
        "sid",
        "player_id",
        "wristband",
        "tag_id",
        "Admission Number",
        "pupil_ref",
        "Kind",
        "卡号",
    ],
)
@pytest.mark.parametrize("readings", ["pulse", "x"])
def test_any_id_is_the_unit(write, column, readings):
    folder = write({f"{room}/t.csv": rows([f"{room}01", f"{room}02"], column, readings) for room in ROOMS})
    assert (planned(folder)["t"]["unit"], planned(folder)["t"]["id_column"]) == ("person", column)
    assert each_persons_share(folder).to_list() == pytest.approx([1, 1])


@pytest.mark.parametrize(
    "names",
    [
        ("S{}1", "S{}2"),
        ("Al {}Wong", "Bo_{}Li"),
        ("S{}1_2026-03-02", "S{}1_2026-03-03", "S{}2 (1)"),
        ("2026-03-02/S{}1", "S{}2/day1"),
    ],
)
def test_a_file_for_each_pupil_is_the_unit(write, names):
    files = {
        f"{room}/t/{name.format(place)}.csv": bare(start=day)
        for place, room in enumerate(ROOMS)
        for day, name in enumerate(names)
    }
    assert planned(write(files))["t"]["unit"] == "person"
    assert each_persons_share(write(files)).to_list() == pytest.approx([1, 1])


@pytest.mark.parametrize(
    "names",
    [
        ("2026-03-02", "2026-03-03"),
        ("part-1", "part-2"),
        ("october", "november"),
        ("Januar", "Februar"),
        ("export_1772438400", "export_1772524800"),
        ("1", "2"),
    ],
)
def test_the_parts_of_one_series_are_no_ids(write, names):
    def campus(readings):
        return write({f"{room}/t/{name}.csv": bare(readings, day) for room in ROOMS for day, name in enumerate(names)})

    assert [planned(campus(readings))["t"]["unit"] for readings in ("x", "pulse")] == ["row", "kept"]


def test_long_numbers_that_recur_in_one_room_are_ids_but_a_gauge_is_not(write):
    def campus(text):
        return write({f"{room}/t.csv": text([f"2026{place}{n}" for n in range(3)]) for place, room in enumerate(ROOMS)})

    def gauge(levels):
        return "time,disk\n" + "".join(f"2026-03-02 08:{minute:02},{levels[minute // 9]}\n" for minute in range(27))

    assert planned(campus(lambda ids: rows(ids, "NISN", "x")))["t"]["id_column"] == "NISN"
    assert planned(campus(gauge))["t"]["unit"] == "row"


@pytest.mark.parametrize("column", ["course_id", "workout_id", "app_name", "room", "session_id"])
def test_the_id_of_a_thing_is_no_pupils(write, column):
    assert planned(write({f"{room}/t.csv": rows(["k1", "k2"], column) for room in ROOMS}))["t"]["unit"] == "kept"


@pytest.mark.parametrize("text", [bare(), rows(["k1"], "mac"), rows(["k1"], "pupil")])
def test_the_owners_word_makes_the_row_the_unit(write, text):
    folder = write({f"{room}/t.csv": text for room in ROOMS} | {"homeroom.toml": '[tasks.t]\nunit = "row"'})
    assert planned(folder)["t"]["unit"] == "row"
    assert homeroom.preview(folder, folder / "run").owners.of["a", "t"].tolist() == [0] * 5


def test_an_ignored_pupil_does_not_make_the_row_the_unit(write):
    files = {f"{room}/t.csv": rows([room], "pupil", "x") for room in ROOMS}
    assert planned(write(files | {"homeroom.toml": '[tasks.t]\nignore = ["pupil"]'}))["t"]["unit"] == "kept"


def test_init_drafts_the_unit_and_declares_nothing_that_is_not_public(write):
    files = {f"{room}/t.csv": rows([room], "mac") for room in ROOMS} | {f"{room}/u.csv": bare() for room in ROOMS}
    folder = write(files | {"a/Alice Wong.csv": bare(), "homeroom.toml": '[live.topics]\n"a/b" = { task = "t" }'})
    before, text = planned(folder), homeroom.init(folder, overwrite=True).text
    assert 'unit of privacy is each value of "mac"' in text and text.count('# unit = "row"') == 3
    assert "protects no pupil" in text and '\n"a/b" = { task = "t" }' in text
    assert not [line for line in text.splitlines() if "Alice" in line and not line.startswith("#")]
    assert planned(folder) == before


def seats(rooms, column="pupil", **settings):
    frames = {room: {"t": pl.DataFrame({column: seats * 2, "x": 1.0})} for room, seats in rooms.items()}
    job = homeroom.preview(frames, "run", settings={"tasks": {"t": settings}})
    return {room: (job.owners.of[room, "t"] >= 0).tolist() for room in rooms}


def test_an_id_that_several_rooms_have_displaces_nobody():
    assert (
        seats({"a": [7, 1], "b": [7, 2], "c": [7, 3]})["b"]
        == seats({"a": [1], "b": [7, 2], "c": [7, 3]})["b"]
        == [False, True] * 2
    )
    assert (
        seats({"a": [7], "b": [7]}, local_ids=True)
        == seats({"a": [7], "b": [7]}, "seat_no")
        == dict.fromkeys("ab", [True] * 2)
    )


@pytest.fixture(scope="module")
def trained(write):
    rng = np.random.default_rng(0)

    def pupils(room, count=300, **more):
        columns = {
            "pupil": [f"S{room}{i}" for i in range(count)],
            "x": rng.normal(80, 6, count),
            "y": rng.normal(size=count),
        }
        return pl.DataFrame(columns | more).write_csv()

    files = {f"{room}/t/all.csv": pupils(room) for room in ROOMS} | {
        f"{room}/wrist.csv": bare() + bare()[11:] for room in ROOMS
    }
    files |= {"a/t/extra.csv": pupils("z", 20, insulin_units=rng.normal(4, 0.1, 20), nurse_name="N")}
    files |= {"a/Alice Wong.csv": pupils("w"), "homeroom.toml": '[tasks.t.columns]\nx = { aliases = ["bo_li_x"] }\n'}
    folder = write(files)
    return folder, homeroom.train(folder, folder / "run", rounds=3)


def test_only_the_public_schema_is_published_or_put_in_a_kit(trained):
    folder, run = trained
    assert (run.manifest.together, run.manifest.kept) == (("t",), ("Alice Wong", "wrist"))
    for public in (
        (run.folder / "shared/model.safetensors").read_bytes(),
        public_schema(folder).model_dump_json().encode(),
    ):
        assert b'"pupil"' in public
        assert not any(name in public for name in (b"Alice", b"insulin", b"nurse_name", b"bo_li"))


def test_what_is_not_public_stays_with_the_rooms_own_experts(trained):
    _, run = trained
    new = pl.DataFrame({"pupil": "Sz1", "x": 80.0, "y": 0.0, "insulin_units": [4.0, 40.0]})
    scores = {room: homeroom.score_rows(run, room, "t", new)["score"] for room in "ab"}
    assert scores["a"][1] > scores["a"][0] and scores["b"][1] == scores["b"][0]
    assert run.cell("a", "Alice Wong").model and run.cell("b", "wrist").model


def test_a_kept_task_has_no_say_in_how_the_budget_is_divided(write):
    files = {f"{room}/t.csv": "x,label\n1,1\n2,0\n" for room in ROOMS}
    plans = [homeroom.preview(write(files | more), "run").plan for more in ({}, {"a/Alice Wong.csv": bare("x")})]
    assert plans[0] == plans[1]


def test_one_pupils_entity_adds_no_rows_to_a_release(write):
    history = "entity_id,state,last_changed\nsensor.noise,40,2026-03-02 08:00\n"
    files = {f"{room}/t.csv": history for room in ROOMS} | {
        "a/t.csv": history + "sensor.al_pulse,80,2026-03-02 08:01\n"
    }
    job = homeroom.preview(write(files), "run")
    assert job.campus.schema.tasks["t"].feature_names == ["sensor.noise"]
    assert job.owners.of["a", "t"].tolist() == [0, -1]
    assert job.campus.tables["a"]["t"].frame[PERSON].null_count() == 2


def test_the_summary_says_what_was_read_where_and_what_was_sent(trained):
    summary = homeroom.summarise(trained[1])
    assert {task.task: task.sent for task in summary.tasks} == {
        "Alice Wong": "nothing",
        "t": "noisy sums",
        "wrist": "nothing",
    }
    assert all(
        said in summary.privacy for said in ("One process read every room's rows", "at most 68%", "may be published")
    )


def test_one_pupil_cannot_redraft_how_the_others_are_grouped_or_known(write):
    def long(*more):
        lines = [
            f"2026-03-02 08:00,{p},{m},70,{s}\n" for p in ("S1", "S2") for m, s in (("x", "strap"), ("y", "phone"))
        ]
        return {"a/t.csv": "time,pupil,metric,value,source\n" + "".join([*lines, *more])}

    assert len(homeroom.preview(write(long()), "run").campus.tables["a"]["t"]) == 2
    with pytest.raises(homeroom.HomeroomError, match="row 7, column 'source'"):
        homeroom.preview(write(long("2026-03-02 08:00,S3,x,70,strap\n", "2026-03-02 08:01,S3,x,70,watch\n")), "run")
    files = {f"{room}/t/S{place}{pupil}.csv": bare() for place, room in enumerate(ROOMS) for pupil in range(2)}
    assert planned(write(files | {"a/t/S99.csv": rows(["Al"], "name")}))["t"]["id_column"] == "file name"
    files = {f"{room}/t.csv": rows([f"{room}x{i}" for i in range(5)] + ["ax0"], "who", "x") for room in "ab"}
    assert planned(write(files))["t"]["unit"] == "person"


def test_one_pupils_column_is_not_public_however_many_rooms_have_its_header(write):
    def room(name, insulin):
        return f"pupil,x,insulin\n{name}1,1,\n{name}2,1,\nvisitor,1,{insulin}\n"

    for values in (("4", "", ""), ("4", "4", "")):
        folder = write({f"{name}/t.csv": room(name, value) for name, value in zip(ROOMS, values, strict=True)})
        assert list(planned(folder)["t"]["columns"]) == ["x"]


def test_one_rooms_schema_holds_no_entity_that_was_not_declared(write):
    entities = ("sensor.a1_co2", "sensor.al_wong_insulin", "sensor.cy_glucose")
    settings = '[tasks.iot]\nignore = ["sensor.cy_glucose"]\ncolumns.co2.aliases = ["sensor.a1_co2"]'
    history = "entity_id,state,last_changed\n" + "".join(f"{name},800,2026-03-02 08:00\n" for name in entities)
    schema = public_schema(write({"a/iot.csv": history, "homeroom.toml": settings}))
    assert schema.tasks["iot"].feature_names == ["co2"] and "sensor." not in schema.model_dump_json()


def test_ids_that_restart_in_one_task_only_are_refused():
    frames = {room: {task: pl.DataFrame({"pupil": [1, 2], "x": 1.0}) for task in "tu"} for room in ROOMS}
    with pytest.raises(homeroom.HomeroomError, match="restart in each room for t, but not for u"):
        homeroom.preview(frames, "run", settings={"tasks": {"t": {"local_ids": True}}}).notes  # noqa: B018
