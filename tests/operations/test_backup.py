import json
import os
import shutil
import sqlite3
import threading
import time
import zipfile
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from live.conftest import Site

import homeroom
from homeroom import HomeroomError
from homeroom.episodes.episode import digest
from homeroom.episodes.store import FOLDER, Store
from homeroom.operations.backup import backup
from homeroom.operations.restore import restore
from homeroom.privacy.ledger import FILE_NAME as LEDGER
from homeroom.privacy.ledger import Ledger
from homeroom.rights.erasure import plan
from homeroom.storage import Lease

SETTINGS = '[training]\nexperts = ["mixtures", "own"]\nrounds = 1\n'


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def names_them(*folders):
    return any(b"s017" in content.lower() for folder in folders for content in contents(folder).values())


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A private run and its backup; then another run, an erasure, and a second backup."""
    folder, rng = tmp_path_factory.mktemp("original"), np.random.default_rng(0)
    run, campus = folder / "run", folder / "campus"
    for room, pupils in (("a", ["S016", "S017"]), ("b", ["S020", "S021"])):
        (campus / room).mkdir(parents=True)
        pl.DataFrame({"pupil": pupils * 20, "x": rng.normal(size=40)}).write_csv(campus / room / "band.csv")
    (campus / "homeroom.toml").write_text(SETTINGS)
    homeroom.train(campus, run)
    backup(run, campus, folder / "first.zip")
    shutil.copytree(run, folder / "then/run"), shutil.copytree(campus, folder / "then/campus")
    homeroom.train(campus, run, overwrite=True)
    plan(run, campus, person="S017").carry_out()
    (folder / "later").mkdir()
    backup(run, campus, folder / "later/second.zip")
    return folder


@pytest.fixture
def place(original, tmp_path):
    return shutil.copytree(original, tmp_path / "place")


def test_on_a_new_machine_everything_comes_back_and_the_risk_is_said(original, tmp_path, command):
    run, campus = tmp_path / "new/run", tmp_path / "new/campus"
    status, said = command("restore", original / "first.zip", "--run", run, "--campus", campus)
    assert status == 0 and "No newer ledger was at hand" in said and "No newer record of erasures" in said
    assert contents(tmp_path / "new") == contents(original / "then")
    if os.name == "posix":
        assert {path.stat().st_mode & 0o077 for path in (original / "first.zip", *(tmp_path / "new").rglob("*"))} == {0}


@pytest.mark.parametrize("record", ["in place", "a backup beside it", "a named backup", "the old disk", "two files"])
def test_a_newer_record_keeps_the_ledger_up_and_the_pupil_out(place, tmp_path, record):
    target, ledger = place if record == "in place" else tmp_path / "new", Ledger(place / "campus" / LEDGER)
    newer = {
        "a named backup": [place / "later/second.zip"],
        "the old disk": [place / "campus"],
        "two files": [ledger.path, place / "campus/homeroom-erasures.jsonl"],
    }.get(record, [])
    if record == "a backup beside it":
        (place / "later/second.zip").rename(place / "second.zip")
    run, campus = target / "run", target / "campus"
    restored = restore(place / "first.zip", run, campus, newer=newer, overwrite=record == "in place")
    assert (restored.later_entries, restored.later_erasures) == (len(ledger.entries) / 2, 1)
    assert Ledger(campus / LEDGER).entries == ledger.entries
    assert homeroom.Run(run).manifest.id == homeroom.Run(place / "then/run").manifest.id
    assert not names_them(run, campus) and homeroom.Run(run).cell("a", "band").rows == 20
    # The records outlast the restore, and so guard the next one.
    restore(place / "first.zip", run, campus, overwrite=True)
    assert not names_them(run, campus) and Ledger(campus / LEDGER).entries == ledger.entries


def test_a_damaged_ledger_is_mended_and_keeps_its_later_lines(place):
    entries, path = Ledger(place / "campus" / LEDGER).entries, place / "campus" / LEDGER
    path.write_bytes(damaged := b"\0" + path.read_bytes()[1:])
    assert restore(place / "first.zip", place / "run", place / "campus", overwrite=True).damaged == [path]
    assert sorted(Ledger(path).entries, key=lambda entry: entry.time) == entries
    assert path.with_name(f"{LEDGER}.damaged").read_bytes() == damaged


def test_another_campuss_backup_in_the_same_folder_is_no_record(place, tmp_path):
    (place / "campus/.origin").unlink()
    backup(place / "run", place / "campus", place / "other.zip")
    assert restore(place / "first.zip", tmp_path / "run", tmp_path / "campus").later_erasures == 0


def test_nothing_is_replaced_unasked_and_a_later_refusal_stands(place):
    run, campus = place / "run", place / "campus"
    (campus / "without-consent.csv").write_text("person\nS020\n")
    backup(run, campus, place / "third.zip")
    (campus / "without-consent.csv").write_text("person\nS020\nS021\n")
    (campus / "b/band.csv").write_text("pupil,x\nS022,1\n")
    before = contents(place)
    with pytest.raises(HomeroomError, match=r"band\.csv would be replaced.*--overwrite"):
        restore(place / "third.zip", run, campus)
    assert contents(place) == before
    assert restore(place / "third.zip", run, campus, overwrite=True).kept == [campus / "without-consent.csv"]
    assert "S021" in (campus / "without-consent.csv").read_text() and len(pl.read_csv(campus / "b/band.csv")) == 40


def test_a_ledger_outside_the_campus_is_saved_and_put_back(place, tmp_path):
    entries = Ledger(place / "campus" / LEDGER).entries
    (place / "campus" / LEDGER).rename(place / "population.jsonl")
    (place / "campus/homeroom.toml").write_text(f'{SETTINGS}[privacy]\nledger = "../population.jsonl"\n')
    backup(place / "run", place / "campus", tmp_path / "named.zip")
    restore(tmp_path / "named.zip", tmp_path / "new/run", tmp_path / "new/campus")
    assert Ledger(tmp_path / "new/population.jsonl").entries == entries


@pytest.mark.parametrize("damage", ["cut", "flipped", "foreign", "outside", "later"])
def test_a_bad_backup_changes_nothing(place, damage):
    path, content = place / "first.zip", (place / "first.zip").read_bytes()
    if damage in ("cut", "flipped"):
        path.write_bytes(content[:-30] if damage == "cut" else content[:200] + bytes(20) + content[220:])
    else:
        with zipfile.ZipFile(path) as old:
            parts = {name: old.read(name) for name in old.namelist()}
        index = json.loads(parts.pop("backup.json"))
        changes = {"outside": {"files": {"campus/../../escaped": 0}}, "later": {"format": 99}}
        parts |= (
            {"backup.json": json.dumps(index | changes[damage]), "campus/../../escaped": ""}
            if damage in changes
            else {}
        )
        with zipfile.ZipFile(path, "w") as new:
            for name, part in parts.items():
                new.writestr(name, part)
    before, message = contents(place), {"outside": "outside its folders", "later": "Upgrade"}.get(damage, "damaged")
    with pytest.raises(HomeroomError, match=message):
        restore(path, place / "run", place / "campus", overwrite=True)
    assert contents(place) == before


def test_a_backup_neither_replaces_a_file_nor_lies_in_the_campus_nor_skips_a_misspelt_run(place, command):
    for run, out, message in (
        ("run", "first.zip", "already exists"),
        ("run", "campus/new.zip", "lies in"),
        ("rnu", "new.zip", "Cannot read"),
    ):
        status, said = command("backup", place / run, "--campus", place / "campus", "--out", place / out)
        assert status == 1 and message in said


def test_charge_raises_a_ledger_and_never_lowers_it(place, command):
    for asked, found in ((7, 7), (5, 7)):
        status, said = command("charge", place / "run", "--campus", place / "campus", "--up-to", asked)
        assert status == 0 and f"ε = {found:.2f}" in said
    assert command("charge", place / "run", "--campus", place / "campus", "--up-to", "nan")[0] == 1


def test_backups_of_a_room_that_is_being_watched_are_consistent(tmp_path):
    """Each pupil's first reading starts an episode, so every pupil who is recorded must be in the store and journal."""
    level = '[tasks.iot]\nperson = "pupil"\n[[episodes.levels]]\ncolumn = "n"\nabove = 0\nseverity = "urgent"'
    room, stop = Site(tmp_path / "live", settings=level), threading.Event()

    def feed():
        for number in range(1, 2000):
            room.send(1.7e9 + number, {"pupil": f"S{number:04}", "n": number}, topic="up/a")
            if stop.is_set():
                return

    (feeding := threading.Thread(target=feed)).start()
    try:
        room.until(lambda: len(room.events()) > 1)
        for number in range(8):
            backup(room.run, room.campus, tmp_path / f"{number}.zip")
            time.sleep(0.02)
    finally:
        stop.set()
        feeding.join()
    sizes = set()
    for number in range(8):
        restore(tmp_path / f"{number}.zip", tmp_path / f"{number}/run", campus := tmp_path / f"{number}/campus")
        pupils, store = pl.read_csv(campus / "room-01/iot/*.csv")["pupil"], Store(campus / "room-01")
        with closing(sqlite3.connect(store.path)) as database:
            assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        announced = {json.loads(line)["id"] for line in store.path.with_suffix(".jsonl").read_text().splitlines()}
        assert set(map(digest, pupils)) <= {source for one in store.episodes() for source in one.sources}
        assert {one.id for one in store.episodes()} <= announced
        sizes.add(len(pupils))
    assert len(sizes) > 1

    # In place: not beside a watcher, and not at the cost of the readings that came later.
    recorded = room.recorded()
    with Lease(room.room / FOLDER), pytest.raises(HomeroomError, match="Stop it"):
        restore(tmp_path / "0.zip", room.run, room.campus, overwrite=True)
    plan(room.run, room.campus, person="S0001", untrained=True).carry_out()
    restore(tmp_path / "0.zip", room.run, room.campus, overwrite=True)
    assert room.recorded().equals(recorded[1:])
    assert digest("s0001").encode() not in Store(room.room).path.read_bytes()
