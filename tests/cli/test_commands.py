import json
import subprocess
import sys
import time

import campuses
import pandas as pd
import pytest
from campuses import homeroom_says

from homeroom.privacy.accounting import cost_of
from homeroom.privacy.ledger import FILE_NAME, Ledger


@pytest.fixture
def campus(tmp_path):
    return campuses.write(tmp_path / "campus")


def test_a_run_killed_midway_resumes_within_its_budget_and_then_scores(campus, tmp_path):
    run, ledger, scored = tmp_path / "run", campus / FILE_NAME, tmp_path / "scored"
    words = ("train", campus, "--out", run, "--rounds", 150)
    with subprocess.Popen(campuses.command(*words)) as process:
        while process.poll() is None and len(Ledger(ledger).entries) < 20:
            time.sleep(0.01)
        process.kill()
    at_death = ledger.read_bytes()
    assert not run.exists()
    assert "--resume" in homeroom_says(*words).stderr
    assert "--resume" in homeroom_says("score", run, campus, "--out", scored).stderr

    said = homeroom_says(*words, "--resume")
    assert said.returncode == 0, said.stderr
    assert all(text in said.stdout for text in ("ε = 4 for each person", "ε = 4 for each row", "protects no pupil"))
    assert ledger.read_bytes().startswith(at_death[: at_death.rfind(b"\n")])
    assert 0.98 < Ledger(ledger).spent_this_year() / cost_of(4, 1e-5) <= 1 + 1e-9
    assert [entry.release for entry in Ledger(ledger).entries].count("bins") == 3
    assert sorted(path.name for path in run.iterdir()) == ["rooms", "run.json", "shared"]

    test = campuses.write(tmp_path / "test", seed=1, first=200)
    assert homeroom_says("score", run, test, "--out", scored).returncode == 0
    assert list(pd.read_csv(scored / "room-0/air.csv").columns) == ["time", "score", "alert", "reason"]
    right = pd.read_csv(scored / "room-0/pose.csv").prediction == pd.read_csv(test / "room-0/pose.csv").label
    cell = json.loads(homeroom_says("evaluate", run, test, "--json").stdout)["cells"][0]
    assert cell["accuracy"] == right.mean() > 0.8
    assert "must not replace" in homeroom_says("score", run, test, "--out", campus, "--overwrite").stderr
    assert "spent no privacy" in homeroom_says("refresh", run, test).stdout


def test_a_dry_run_and_init_spend_nothing(campus, tmp_path):
    before = campuses.contents(tmp_path)
    assert "from ε = 0.00 to 4.00" in homeroom_says("train", campus, "--out", tmp_path / "run", "--dry-run").stdout
    assert "already exists" in homeroom_says("init", campus).stderr
    assert campuses.contents(tmp_path) == before
    (campus / "homeroom.toml").unlink()
    assert homeroom_says("init", campus).returncode == 0
    assert 'person = "pupil"' in (campus / "homeroom.toml").read_text()


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("room-1/air.csv", lambda text: "", ["air.csv", "empty"]),
        ("homeroom.toml", lambda text: "epsilonn = 3\n" + text, ["homeroom.toml", "epsilonn"]),
        ("room-2/pose.csv", lambda text: text.replace("walk", "run", 1), ["pose.csv", "run", "classes"]),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(campus, tmp_path, name, change, words):
    (campus / name).write_text(change((campus / name).read_text()))
    before, said = campuses.contents(tmp_path), homeroom_says("train", campus, "--out", tmp_path / "run")
    assert said.returncode == 1
    assert said.stderr.count("\n") == 1
    assert all(word in said.stderr for word in words), said.stderr
    assert campuses.contents(tmp_path) == before


@pytest.mark.parametrize(("module", "heavy"), [("cli", "numpy polars pydantic"), ("api.scoring", "jax sklearn scipy")])
def test_light_paths_import_nothing_heavy(module, heavy):
    script = f"import sys, homeroom.{module}; print([name for name in {heavy.split()} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
