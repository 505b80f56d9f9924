"""What a room gains from the others, and that it does not lose by them."""

import json
from dataclasses import replace

import campuses
import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import homeroom
from homeroom.api.cells import fit_room
from homeroom.campus.loading import find_settings, load_campus
from homeroom.cli import app
from homeroom.episodes.marks import row_keys
from homeroom.episodes.store import Store
from homeroom.experts import recipe_for
from homeroom.federation.in_memory import InMemory
from homeroom.privacy.accounting import cost_of
from homeroom.privacy.ledger import FILE_NAME, Ledger
from homeroom.scoring.blend import least_squares

CLASSES = {"tasks": {"t": {"kind": "classification", "label": "label", "classes": [0, 1], "person": "pupil"}}}


def pupils(rng, room, count, rows=12):
    """The label depends on twenty columns, which a room's few pupils cannot tell apart."""
    x = rng.normal(size=(count, 20)).repeat(rows, axis=0) + 0.05 * rng.normal(size=(count * rows, 20))
    label = (x.sum(axis=1) + rng.normal(size=len(x)) > 0).astype(int)
    return pl.DataFrame(x + 11).with_columns(
        pupil=pl.format(f"{room}-{{}}", pl.int_range(pl.len()) // rows), label=label
    )


def test_pupils_gain_by_sharing_and_the_school_is_told_so_without_a_test(tmp_path):
    rng = np.random.default_rng(0)
    campus, test = (
        {f"r{room}": {"t": pupils(rng, room, 40)} for room in range(12)},
        {"r0": {"t": pupils(rng, "new", 400)}},
    )
    run = homeroom.train(campus, tmp_path / "run", settings=CLASSES, generator=rng)
    alone = homeroom.train({"r0": campus["r0"]}, tmp_path / "alone", settings=CLASSES, method="alone")
    gain = homeroom.evaluate(run, test).overall["f1"] - homeroom.evaluate(alone, test).overall["f1"]
    assert gain > 0.05 and run.gains()["t"] == pytest.approx(gain, abs=0.1)
    assert "alone" in homeroom.summarise(run).tasks[0].gain and alone.gains() == {"t": None}


def test_the_dry_run_says_how_many_pupils_are_lacking_and_so_few_spend_next_to_nothing(tmp_path):
    folder = campuses.write(tmp_path / "campus", rooms=3, rows=12)
    [(folder / room / "air.csv").unlink() for room in ("room-0", "room-1", "room-2")]
    (folder / "homeroom.toml").write_text(campuses.TOML[campuses.TOML.index("[tasks.pose]") :])
    planned = json.loads(CliRunner().invoke(app, ["train", str(folder), "--dry-run", "--json"]).output)["tasks"]["pose"]
    # 25 · σ · √(3 + 8) pupils, where three rooms share a σ of √(3/2) / 0.925.
    assert (planned["can_be_shared"], planned["more_units_needed"]) == (False, 110 - 36)
    assert "needs about 74 more pupils" in CliRunner().invoke(app, ["train", str(folder), "--dry-run"]).output
    run = homeroom.train(folder, tmp_path / "run")
    assert not run.manifest.together and Ledger(folder / FILE_NAME).spent_this_year() < 0.02 * cost_of(4, 1e-5)


def test_a_room_does_not_lean_on_a_shared_model_that_its_own_rows_contradict():
    rng, settings = np.random.default_rng(0), find_settings({}, {"training": {"experts": ["mixtures"]}})

    def tables(sign, rooms, rows):
        x = rng.normal(size=(rooms, rows, 2)) @ [[1, sign, 1], [0, 0.1, 0.5]] + rng.normal(0, 0.02, (rooms, rows, 3))
        return load_campus({f"r{room}": {"t": pl.DataFrame(own)} for room, own in enumerate(x)}, settings).tables

    shared = (
        InMemory(recipe_for(settings.training, settings.privacy), generator=rng).run(tables(1, 10, 1000)).models["t"]
    )
    blind = replace(shared.encoder, bins=replace(shared.encoder.bins, located=np.array([True, False, False])))
    own = tables(1, 1, 200)["r0"]["t"]
    sound, useless = (fit_room(own, settings, one) for one in (shared, shared.with_state("", blind)))
    assert useless.panel.trust < 0.3 and useless.panel.trust < sound.panel.trust
    assert useless.gain.together > useless.gain.alone - 0.02


def test_each_declared_group_keeps_the_false_alert_budget(tmp_path):
    rng = np.random.default_rng(0)

    def rows(count):
        varied = rng.random(count) < 0.3
        return pl.DataFrame(rng.normal(size=(count, 4)) * (1 + varied[:, None])).with_columns(
            sex=np.where(varied, "M", "F")
        )

    rates, train, test = [], rows(4000), rows(20_000)
    for name, task in (("told", {"group": "sex", "groups": ["F", "M"]}), ("not", {"ignore": ["sex"]})):
        run = homeroom.train({"a": {"t": train}}, tmp_path / name, settings={"tasks": {"t": task}}, method="alone")
        alerts = homeroom.score_rows(run, "a", "t", test)["alert"]
        rates.append([alerts.filter(test["sex"] == sex).mean() for sex in "FM"])
    assert rates[1][1] > 0.025 and rates[0] == pytest.approx([0.01, 0.01], abs=0.006)


def test_episodes_confirmed_in_one_room_teach_the_others_through_the_gate(tmp_path, monkeypatch):
    rng, folder = np.random.default_rng(0), tmp_path / "campus"
    for room in range(6):
        (folder / f"r{room}").mkdir(parents=True)
        campuses.link(rng, 300, 40 * (room == 0)).drop("label").write_csv(folder / f"r{room}" / "t.csv")
    keys = row_keys(homeroom.preview(folder, tmp_path).campus.tables["r0"]["t"])[:40]
    test, recalls = campuses.link(rng, 2100, 100).drop("label"), []
    for name, marks in (("before", {}), ("after", dict.fromkeys(keys, 1.0))):
        monkeypatch.setattr(Store, "labels", lambda store, task, marks=marks: marks)
        run = homeroom.train(folder, tmp_path / name, generator=np.random.default_rng(0))
        alerts = homeroom.score_rows(run, "r1", "t", test)["alert"]
        assert alerts[100:].mean() < 0.03 and run.manifest.campus.tasks["t"].label is None
        recalls.append(alerts[:100].mean())
    assert recalls[1] > recalls[0] + 0.15


def test_a_room_that_lacks_a_class_learns_it_from_the_others(tmp_path):
    frames = campuses.frames(rooms=6, tasks=["pose"])
    frames["room-0"]["pose"] = frames["room-0"]["pose"].filter(label="sit")
    run = homeroom.train(
        frames, tmp_path / "run", settings=campuses.settings("pose"), generator=np.random.default_rng(0)
    )
    assert homeroom.evaluate(run, campuses.frames(seed=1, rooms=1, tasks=["pose"])).overall["f1"] > 0.75


def test_a_room_whose_own_experts_know_only_incidents_takes_oddness_from_the_shared_ones(tmp_path):
    frames, options = campuses.frames(tasks=["link"]), {"settings": campuses.settings("link"), "rounds": 5}
    run = homeroom.train(frames, tmp_path / "run", experts=["network", "forest"], **options)
    assert homeroom.evaluate(run, campuses.frames(seed=1, tasks=["link"])).overall["auroc"] > 0.9


def test_a_shared_view_that_knows_few_rows_by_heart_does_not_take_all_the_weight():
    rng = np.random.default_rng(0)
    labels = rng.normal(size=50)
    good, poor = (labels[:, None] + size * rng.normal(size=(50, 1)) for size in (0.1, 3))
    weights = least_squares({"a": good, "b": poor, "shared:heart": labels[:, None], "shared:trees": good}, labels)
    assert weights["shared:heart"] == pytest.approx(0.5 + 0.5 * 50 / 300, abs=0.01)
    assert weights["a"] == pytest.approx(0.5 + 0.5 * 50 / 80, abs=0.01)
