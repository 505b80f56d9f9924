"""The store, and the files that release 0.3.0 wrote in its place."""

import os
import shutil
from pathlib import Path

import pytest

from homeroom import HomeroomError
from homeroom.episodes.episode import digest
from homeroom.episodes.store import Action, Store, clear_notes


@pytest.fixture
def room(tmp_path):
    return shutil.copytree(Path(__file__).with_name("live-0.3") / "room-01", tmp_path / "room-01")


def test_stored_episodes_and_marks_open_whole(room):
    journal = (room / ".live" / "episodes.jsonl").read_bytes()
    for _ in range(2):
        ended, going = (store := Store(room)).episodes()
        assert (ended.id, ended.start.isoformat(), ended.end.isoformat(), ended.readings, ended.sources) == (
            "3600c44c7d",
            "2026-03-02T10:00:00+08:00",
            "2026-03-02T10:10:00+08:00",
            2,
            [digest("air-a"), digest("air-b")],
        )
        assert (going.end, going.readings, going.reason) == (None, 2, "heart_rate is 230.0, above the limit of 220")
        assert store.marks() == {ended.id: True}
        assert store.labels("IoT") == {
            f"1772416800000000/{digest('air-a')}": 1,
            f"1772417400000000/{digest('air-b')}": 1,
        }
    assert {path.name for path in (room / ".live").iterdir()} == {"episodes.jsonl", "episodes.sqlite", "secret"}
    assert (room / ".live" / "episodes.jsonl").read_bytes() == journal
    assert os.name == "nt" or store.path.stat().st_mode & 0o077 == 0


def test_damage_is_named_and_loses_nothing_else(room):
    (damaged := room / ".live" / "0000000000.mark").write_text("{")
    with pytest.raises(HomeroomError, match=r"0000000000\.mark is damaged"):
        Store(room).episodes()
    damaged.unlink()
    store = Store(room)
    assert len(store.episodes()) == 2
    store.path.write_text("no database" * 100)
    with pytest.raises(HomeroomError, match="Cannot use"):
        Store(room).marks()


def test_reading_creates_nothing(tmp_path):
    assert Store(tmp_path).labels("iot") == {} and not list(tmp_path.iterdir())


def test_a_database_of_format_1_opens_whole_and_gains_actions(room, tmp_path):
    (folder := tmp_path / "later" / ".live").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("episodes-format-1.sqlite"), folder / "episodes.sqlite")
    store, same = Store(folder.parent), Store(room)
    assert (store.episodes(), store.marks(), store.labels("iot")) == (same.episodes(), same.marks(), same.labels("iot"))
    assert (store.tallies(), store.memory("iot").latest) == ([("a", 20514, 8.0, 2.0, 0.5)], 5.0)
    store.act([action := Action("3600c44c7d", 9.0, "office", "noted", "Window mended")])
    assert Store(folder.parent).actions() == [action]


@pytest.mark.parametrize(
    ("note", "stays"),
    [("Spoke to S017.", False), ("已联系S017的家长", False), ("alice wong is well", False), ("S0171, 17 times", True)],
)
def test_a_note_that_names_an_erased_pupil_goes(room, note, stays):
    (store := Store(room)).act([Action("3600c44c7d", 9.0, "office", "noted", note)])
    with store.changing() as database:
        clear_notes(database, [], frozenset(map(digest, ("s017", "alice wong", "17"))))
    assert [action.text for action in store.actions()] == [note * stays]
