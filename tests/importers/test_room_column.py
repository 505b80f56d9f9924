import csv

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from homeroom.campus.files import read_sheet
from homeroom.campus.importers import import_table
from homeroom.campus.loading import find_settings, load_campus
from homeroom.campus.settings import Settings
from homeroom.errors import HomeroomError


def readings(imported, column="co2"):
    campus = load_campus(imported.train, find_settings(imported.train))
    assert tuple(campus.tables) == imported.rooms
    return {room: list(tasks["air"].frame[column]) for room, tasks in campus.tables.items()}


def test_rows_go_to_their_rooms_whatever_each_files_encoding_and_decimal_mark(tmp_path):
    (tmp_path / "1.csv").write_bytes("教室;level\n一班;1,5\nA101;2,5\n一班;3,5\n".encode("gbk"))
    (tmp_path / "2.csv").write_text("level,教室\n4.5, a101\n", encoding="utf-8")
    imported = import_table([tmp_path], tmp_path / "out", room_column="教室", task="air")
    assert readings(imported, "level") == {"A101": [2.5, 4.5], "一班": [1.5, 3.5]}
    assert imported.train_rows == 4 and imported.test is None


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.text("ab./\\:~$_*一 ", max_size=6).map("{}x".format), min_size=1, max_size=5))
@example(["..", "../up", "/top", "a/b", "a\\b", "a-b", ".hidden", "homeroom.toml", "__MACOSX", "NUL", "教" * 300])
def test_any_text_becomes_a_room_of_its_own_inside_the_campus(tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("table")
    pl.DataFrame({"room": names, "co2": range(500, 500 + len(names))}).write_parquet(folder / "all.parquet")
    imported = import_table([folder / "all.parquet"], folder / "out", room_column="room", task="air")
    assert {path.parent.parent for path in folder.rglob("*.csv")} == {folder / "out"}
    expected = {}
    for value, name in enumerate(names, 500):
        expected.setdefault(tuple(name.split()), []).append(value)
    assert sorted(readings(imported).values()) == sorted(expected.values())


@pytest.mark.parametrize(
    ("text", "task", "message"),
    [
        ("rooms,co2\nA,500\n", "air", "no column 'room'. Did you mean 'rooms'"),
        ("room,co2\nA,500\n,600\n", "air", "all.csv, row 3.*names no room"),
        ("room,co2\n", "air", "no rows"),
        ("room\nA\n", "air", "no table of readings"),
        ("room,co2\nA,500\n", "../air", "cannot name a task"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(tmp_path, text, task, message):
    (tmp_path / "all.csv").write_text(text)
    with pytest.raises(HomeroomError, match=message):
        import_table([tmp_path / "all.csv"], tmp_path / "out", room_column="room", task=task)
    assert [path.name for path in tmp_path.iterdir()] == ["all.csv"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text("=+-@'\t ,\"1a", min_size=1).filter(str.strip), min_size=1, max_size=5))
@example(['=HYPERLINK("x")', "'=1", "'-3", "-3", "-3,5", "-3 dB", "@a", "O'Neill", "'quoted'"])
def test_no_cell_becomes_a_formula_and_each_is_read_back(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("table")
    pl.DataFrame({"room": "a", "id": "k", "note": cells}).write_parquet(folder / "all.parquet")
    import_table([folder / "all.parquet"], folder / "out", room_column="room", task="air")
    (path,) = (folder / "out/a").iterdir()
    written = [row[1] for row in csv.reader(path.read_text().splitlines())] if path.suffix == ".csv" else []
    assert all(cell[1:].replace(",", "").isdigit() for cell in written if cell.lstrip()[0] in "=+-@")
    assert read_sheet(path, Settings()).get("note").to_list() == cells
