"""After `forget`, a pupil's reading is in no file, however the files knew the pupil."""

import threading
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from typer.testing import CliRunner

import homeroom
from homeroom import storage
from homeroom.cli import app
from homeroom.rights.erasure import plan

MARKER = 177.7
SETTINGS = {"homeroom.toml": '[training]\nexperts = ["own", "context"]\n'}


def readings(pupil, offset=0):
    pulse = (
        np.full(20, MARKER) if pupil in ("S101", "S102") else np.random.default_rng(offset).normal(80, 6, 20).round(1)
    )
    return pl.DataFrame(
        {"time": [datetime(2026, 3, 2) + timedelta(minutes=5 * i, seconds=offset) for i in range(20)], "pulse": pulse}
    )


def wide(column, spelt="{}", **more):
    def room(pupils):
        parts = [
            readings(pupil, i).with_columns(
                pl.lit(spelt.format(pupil)).alias(column), **{name: pl.lit(f"n{pupil[::-1]}") for name in more}
            )
            for i, pupil in enumerate(pupils)
        ]
        return pl.concat(parts).write_csv()

    return {"a/t.csv": room(["S100", "S101"]), "b/t.csv": room(["S200", "S201"])}


def entities(*pupils):
    parts = [
        readings(pupil, i).with_columns(entity_id=pl.lit(f"sensor.{pupil.lower()}_pulse"))
        for i, pupil in enumerate(pupils)
    ]
    return pl.concat(parts).rename({"pulse": "state", "time": "last_changed"}).write_csv()


LAYOUTS = {
    **{column: wide(column) for column in ("pupil", "subject_id", "Id", "card_id", "name", "Schüler")},
    "device": wide("mac", "band-{}"),
    "email": wide("email", "{}@school.example"),
    "a second id": wide("card_id", pupil=True),
    "a file each": {
        f"{room}/t/{pupil}.csv": readings(pupil).write_csv()
        for room, pupil in zip("aab", ("S100", "S101", "S200"), strict=True)
    },
    "a task each": {
        f"{room}/{pupil}.csv": readings(pupil).write_csv()
        for room, pupil in zip("aab", ("S100", "S101", "S200"), strict=True)
    },
    "an entity": {"a/t.csv": entities("S100", "S101"), "b/t.csv": entities("S200")},
}


def holders(*folders):
    """The files that hold the marker as text or as a number, or a model that finds it usual."""
    found = []
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        if path.suffix == ".safetensors":
            arrays = safetensors.numpy.load_file(path)
            held = any(np.isclose(array, MARKER, atol=1e-3).any() for array in arrays.values())
            held |= str(MARKER).encode() in arrays["tree"].tobytes()
        else:
            held = str(MARKER) in (pl.read_parquet(path).write_csv() if path.suffix == ".parquet" else path.read_text())
        found += [path] * held
    return found


def forget(*arguments):
    return CliRunner().invoke(app, ["forget", *map(str, arguments), "--yes"])


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_a_marker_reading_is_in_no_file_afterwards(write, tmp_path, files):
    campus = write(files | SETTINGS)
    run = homeroom.train(campus, tmp_path / "run").folder
    assert holders(campus) and holders(run)
    person = "S101@school.example" if "email" in files.get("a/t.csv", "") else "S101"
    result = forget(run, campus, "--person", person)
    assert result.exit_code == 0, result.output
    assert holders(campus, run) == []
    assert sum(task.rows for task in homeroom.summarise(homeroom.Run(run)).tasks) == (
        60 if len(files) == 2 and "entity" not in files["a/t.csv"] else 40
    )


def test_an_id_inside_a_model_is_found(write, tmp_path):
    campus = write(
        {f"{room}/t.csv": "time,S101_x\n" + readings("S200").write_csv(include_header=False) for room in "ab"}
        | SETTINGS
    )
    result = forget(
        homeroom.train(campus, tmp_path / "run", privacy=False, experts=["mixtures"]).folder, campus, "--person", "S101"
    )
    assert result.exit_code == 1 and "model.safetensors" in result.output


@pytest.mark.parametrize("by_file", [False, True])
def test_several_pupils_go_at_once(write, tmp_path, by_file):
    rows = pl.concat(
        readings(pupil, i).with_columns(pupil=pl.lit(pupil)) for i, pupil in enumerate(("S100", "S101", "S102"))
    )
    campus = write({"a/t.csv": rows.write_csv(), "with-consent.csv": "person\nS100, S101\nS102\n"} | SETTINGS)
    run = homeroom.train(campus, tmp_path / "run").folder
    (leavers := tmp_path / "leavers.csv").write_text("name,student id\nAl,S101\nBo,S102\nCy,S999\n")
    result = forget(run, campus, *(["--people", leavers] if by_file else ["--person", "S101", "--person", "S102"]))
    assert result.exit_code == 0 and f"found for 2 of the {2 + by_file} ids" in result.output
    assert holders(campus, run) == [] and (campus / "with-consent.csv").read_text() == "person\ns100\n"


def test_a_seat_number_is_erased_in_one_room_only(write, tmp_path):
    rows = pl.concat(readings("S100", seat).with_columns(seat_no=seat) for seat in (7, 8)).write_csv()
    campus = write({"a/t.csv": rows, "b/t.csv": rows} | SETTINGS)
    run = homeroom.train(campus, tmp_path / "run").folder
    with pytest.raises(homeroom.HomeroomError, match="--room"):
        plan(run, campus, person="7")
    plan(run, campus, person="7", room="a").carry_out()
    assert [homeroom.Run(run).cell(room, "t").rows for room in "ab"] == [20, 40]
    assert [len(pl.read_parquet(run / f"rooms/{room}/t.history.parquet")["@person"].unique()) for room in "ab"] == [
        1,
        2,
    ]


def test_no_command_overlaps_another_and_puts_the_rows_back(write, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_PATIENCE", 0)
    campus = write(LAYOUTS["pupil"] | SETTINGS)
    run = homeroom.train(campus, tmp_path / "run")
    new, reading, done = readings("S100").with_columns(pupil=pl.lit("S100")), threading.Event(), threading.Event()
    homeroom.score_rows(run, "a", "t", new, remember=True)  # the run now holds the history in memory
    planned = plan(run.folder, campus, person="S101")

    def slowly(*_):
        reading.set()
        done.wait(60)

    refreshing = threading.Thread(target=homeroom.refresh, args=(run.folder, campus), kwargs={"observe": slowly})
    refreshing.start()
    reading.wait(60)
    try:
        for write_too in (
            planned.carry_out,
            lambda: homeroom.train(campus, run.folder, overwrite=True),
            lambda: homeroom.score(run, campus, remember=True),
        ):
            with pytest.raises(homeroom.HomeroomError, match="Another homeroom command"):
                write_too()
    finally:
        done.set()
        refreshing.join()
    with pytest.raises(homeroom.HomeroomError, match="has changed"):
        planned.carry_out()
    plan(run.folder, campus, person="S101").carry_out()
    homeroom.score_rows(run, "a", "t", new, remember=True)
    homeroom.refresh(run, campus)
    assert holders(campus, run.folder) == []


@pytest.mark.parametrize(
    ("files", "person", "going"),
    [
        ({"a/Anna.csv": "pulse\n70\n", "a/Anna-Lena.csv": "pulse\n70\n"}, "Anna", {"a/Anna.csv": 1}),
        ({"a/t/bob_rest.csv": "pulse\n70\n", "a/t/cy_rest.csv": "pulse\n70\n"}, "bob", {"a/t/bob_rest.csv": 1}),
        ({"a/t.csv": entities("anna", "anna_lena")}, "anna", {"a/t.csv": 20}),
        ({"a/t.csv": "first_name,last_name,pulse\nJames,Li,70\nBo,James,70\n"}, "James", {"a/t.csv": 1}),
        ({"A1/t.csv": "seat_no,pulse\nA1,70\nA2,70\n", "A1/iot.csv": "co2\n800\n"}, "A1", {"A1/t.csv": 1}),
        ({"a/t.csv": "band_id,pulse\n11,70\n12,70\n", "a/iot.csv": "device,co2\n11,800\n"}, "11", {"a/t.csv": 1}),
    ],
)
def test_nobody_elses_rows_go(write, tmp_path, files, person, going):
    campus = write(files | SETTINGS)
    changes = plan(homeroom.train(campus, tmp_path / "run").folder, campus, person=person).changes
    assert {one.path.relative_to(campus).as_posix(): one.rows for one in changes if campus in one.path.parents} == going


def test_a_cards_short_number_is_pointed_out_and_erased_once_its_column_is_named(write, tmp_path):
    rows = pl.concat(
        readings(pupil, i).with_columns(pupil=i, card_id=1001 + i) for i, pupil in enumerate(("S101", "S200"))
    )
    campus = write({"a/t.csv": rows.write_csv()} | SETTINGS)
    run = homeroom.train(campus, tmp_path / "run").folder
    result = forget(run, campus, "--person", "1001")
    assert result.exit_code == 1 and "--column" in result.output and holders(campus)
    assert forget(run, campus, "--person", "1001", "--column", "card_id").exit_code == 0
    assert holders(campus, run) == []
