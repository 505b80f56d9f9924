import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from homeroom.campus.loading import load_campus, load_table
from homeroom.campus.schema import Schema
from homeroom.campus.settings import Settings
from homeroom.campus.table import GROUP, LABEL, PERSON, TIME
from homeroom.errors import HomeroomError

CLASSES = {"kind": "classification", "label": "result", "classes": ["none", "pass", 2]}


def said(campus):
    return "\n".join(note.text for note in campus.notes)


@pytest.mark.parametrize(
    "name", ["humid", "valid", "days_late", "screen_time", "wifi_connected_devices", "students", "sensor", "平均用户数"]
)
def test_a_reading_is_not_taken_for_an_id(read, name):
    assert name in read(f"{name},x\n3,1\n").task.feature_names


@pytest.mark.parametrize("name", ["id", "recordID", "Name", "teacher_name", "email", "Unnamed: 0", "序号", "device id"])
def test_an_id_is_carried_and_is_no_feature(read, name):
    table = read(f"{name},x\n007,1\n")
    assert table.task.feature_names == ["x"] and table.carried[name].to_list() == ["007"]


@pytest.mark.parametrize("name", ["pupil", "Student ID", "id_student", "studentNo", "学号", "姓名"])
@pytest.mark.parametrize("task", [None, {"kind": "anomaly"}])
def test_a_pupils_id_is_the_person(read, name, task):
    assert read(f"{name},x\n17,1\n", t=task).task.person == name


def test_one_pupil_has_one_id_across_files_tasks_and_the_roster(load):
    files = {
        "a/t.csv": "pupil,x\n17,1\n17.0,1\n 17,1\n017,1\nS1,1\n",
        "b/t.csv": "student_id,x\n17,1\ns1,1\n",
        "b/u.csv": "学号,x\n１７,1\n",
        "roster.csv": "Person,Room\n17.0,A\nS1 ,b\n",
    }
    campus = load(files)
    assert {p for room in campus.tables.values() for table in room.values() for p in table.frame[PERSON]} == {
        "17",
        "s1",
    }
    assert campus.roster == {"17": "a", "s1": "b"}
    with pytest.raises(HomeroomError, match=r"roster\.csv, row 3.*another home room"):
        load(files | {"roster.csv": "person,room\n17,a\n17,b\n"})


def test_types_hold_over_rooms_and_no_value_reaches_the_schema(load):
    campus = load({"a/t.csv": "X,open,kind,void\n1,yes,secret,\ninf,off,3,\n", "b/T.csv": "open, x \n1,2.5\n"})
    task = campus.schema.task_of("a", "t")
    assert [(n.name, n.type) for n in task.numbers] == [("open", "boolean"), ("X", "number"), ("void", "number")]
    assert campus.tables["a"]["t"].frame[task.feature_names].rows() == [(1, 1, None, "secret"), (0, None, None, "3")]
    assert campus.tables["b"]["t"].frame.schema == campus.public_tables["a"]["t"].frame.schema
    assert "infinite" in said(campus)
    assert "secret" not in campus.schema.model_dump_json()
    assert Schema.model_validate_json(campus.schema.model_dump_json()) == campus.schema


def test_a_column_that_changed_type_is_refused(load, read):
    trained = load("x,kind\n1,big\n")
    with pytest.raises(HomeroomError, match=r"t\.csv, row 3, column 'x': 'ERR' is not a number.*`missing`"):
        load("x\n1\nERR\n", known=trained, for_scoring=True)
    with pytest.raises(HomeroomError, match=r"row 2, column 'kind'.*held text"):
        load("kind\n" + "1.5\n" * 10, known=trained, for_scoring=True)
    with pytest.raises(HomeroomError, match=r"b.t\.csv, row 2, column 'x'"):
        load({"a/t.csv": "x\n1\n", "b/t.csv": "x\nlow\nhigh\n"})
    assert read("x\n1\nERR\n-99\n", missing=["err", -99]).frame["x"].to_list() == [1, None, None]


def test_labels_and_groups(read, load):
    task = CLASSES | {"group": "sex", "groups": ["F", "M"]}
    table = read("x,result,sex\n1,Pass ,m\n1,none,F\n1,2.0,X\n1,,\n", t=task)
    assert table.frame.select(LABEL, GROUP).rows() == [(1, 1), (0, 0), (2, None), (None, None)]
    with pytest.raises(HomeroomError, match=r"row 2, column 'result': 'pas' is not one of.*Did you mean 'pass'"):
        load("x,result\n1,pas\n", t=CLASSES)
    for lacking in ("classes", "groups"):
        with pytest.raises(HomeroomError, match=f"`{lacking}`.*homeroom init"):
            load("x,result,sex\n1,pass,F\n", t={name: value for name, value in task.items() if name != lacking})
    with pytest.raises(HomeroomError, match="Did you mean 'results'"):
        load("x,results\n1,pass\n", t=CLASSES)
    assert read("x,y\n1,2.5\n", t={"kind": "regression", "label": "y"}).labels.tolist() == [2.5]


def test_a_column_called_label_is_never_a_feature(load, read):
    assert read("x,label\n1,1\n2,\n").frame[LABEL].to_list() == [1, None]
    for table in (read("x,label\n1,cat\n"), read("x,label\n1,1\n", t={})):
        assert (table.task.feature_names, table.task.label, table.frame[LABEL][0]) == (["x"], None, None)
    assert read("x,label\n1,1\n", known=load("x\n1\n"), for_scoring=True).labels.tolist() == [1]


def test_scoring_keeps_every_row_in_order(load, read):
    trained = load("time,x,y,result\n2026-03-02,1,2,pass\n", t=CLASSES)
    day = "Y ,new,time\n5,0,2026-03-03\n,,\n\n4,0,2026-03-02\n,,\n"
    campus = load({"a/t/1.csv": day, "a/t/2.csv": day, "a/other.csv": "z\n1\n"}, known=trained, for_scoring=True)
    assert campus.tables["a"]["t"].frame["y"].to_list() == [5, None, 4] * 2
    assert all(text in said(campus) for text in ("'new'", "'x'", "no such task"))
    empty = read("time,x\n", known=trained, for_scoring=True)
    assert empty.numbers.shape == (0, 2) and empty.frame.schema == trained.tables["a"]["t"].frame.schema
    with pytest.raises(HomeroomError, match="none of the columns"):
        load("z\n1\n", known=trained, for_scoring=True)


def test_a_new_task_joins_the_known_ones(load):
    trained = load("x\n1\n")
    campus = load({"b/u.csv": "z\n1\n"}, known=trained)
    assert list(campus.schema.tasks) == ["t", "u"] and campus.schema.rooms == {"b": ("u",)}


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 6)), min_size=2, max_size=4))
def test_overlapping_files_count_each_row_once(read, spans):
    # Each moment has two equal rows, which are two readings.
    days = [range(start, start + length) for start, length in spans]
    files = {f"a/t/{i}.csv": "time,x\n" + "".join(f"{1772438400 + s},{s}\n" * 2 for s in d) for i, d in enumerate(days)}
    table = read(files)
    assert sorted(table.frame["x"]) == sorted([*set().union(*days)] * 2) and len(table.carried) == len(table)


def test_a_later_file_labels_a_repeated_row(load):
    campus = load({"a/t/1.csv": "time,x,label\n2026-03-02,1,\n", "a/t/2.csv": "time,x,label\n2026-03-02,1,1\n"})
    assert campus.tables["a"]["t"].labels.tolist() == [1] and "repeat: 1" in said(campus)


def test_only_rooms_and_tasks_are_read(load):
    others = [".git/t.csv", "a/.t.csv", "a/~$t.xlsx", "a/photo.png", "a/README.txt", "homeroom-ledger.jsonl.lock"]
    others += ["run/run.json", "run/t.csv", "runs/x/run.json", "runs/x/t.csv", "stray.csv"]
    scored = {"out/a/t.csv": "\ufeffscore,alert,reason\n1,0,\n"}
    campus = load(dict.fromkeys(others, "?") | scored | {"a/t.csv": "x\n1\n"})
    assert campus.schema.rooms == {"a": ("t",)}
    assert all(name in said(campus) for name in ("photo.png", "run,", "out,", "stray.csv"))


def test_what_is_absent_is_an_error(load, tmp_path):
    with pytest.raises(HomeroomError, match="no rooms"):
        load({"t.csv": "x\n1\n"})
    with pytest.raises(HomeroomError, match=r"no room has t\.csv"):
        load({"a/u.csv": "x\n1\n"}, t={})
    with pytest.raises(HomeroomError, match="not a folder"):
        load_campus(tmp_path / "nowhere", Settings())
    with pytest.raises(HomeroomError, match="cannot name"):
        load_campus({"../a": {"t": pl.DataFrame({"x": [1]})}}, Settings())


def test_frames_read_as_their_files_do(read):
    times = pd.DatetimeIndex([datetime(2026, 3, 2, 8), datetime(2026, 3, 2, 9)], name="time")
    columns = {"pupil": [17.0, np.nan], "x": [1, "N/A"], "on": [True, None], "kind": pd.Categorical(["u", None])}
    frame = pd.DataFrame(columns, index=times)
    expected = read(frame.to_csv())
    for rows in (frame, pl.read_csv(frame.to_csv().encode(), try_parse_dates=True)):
        assert load_campus({"a": {"t": rows}}, Settings()).tables["a"]["t"].frame.equals(expected.frame)
        assert load_table(rows[1:], expected.task, Settings())[0].frame.equals(expected.frame[1:])
    assert expected.frame[TIME].null_count() == 0


def test_known_quantities_have_codes_and_limits(read):
    table = read("heart_rate,CO2 (ppm)\n70,2500\n0,2600\n-1,2700\n255,2800\n")
    co2, heart = table.task.numbers
    assert table.frame["heart_rate"].to_list() == [70, None, None, None]
    assert co2.limits[1] == 2000 and co2.range and heart.range is None
    changed = read("heart_rate\n70\n0\n", t={"columns": {"heart_rate": {"failed": [], "limits": [40, 180]}}})
    assert changed.frame["heart_rate"].to_list() == [70, 0] and changed.task.numbers[0].limits == (40, 180)


def test_a_familiar_name_in_another_unit_is_left_alone(read):
    table = read("heart_rate,temperature,humidity,norm_heart_rate\n0,85,0,70\n-1,290,0.4,0\n1.2,292,0.5,80\n")
    assert not np.isnan(table.numbers).any() and not any(n.limits or n.range for n in table.task.numbers)


def test_reading_imports_no_heavy_library(write):
    folder = write({"a/t.csv": "time,x\n2026-03-02,1\n"})
    code = f"from homeroom.campus import draft; import sys; draft.draft_settings({str(folder)!r}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert not {"pandas", "sklearn", "scipy", "jax"} & set(modules)
