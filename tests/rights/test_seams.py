"""Erasure and consent where files, rather than columns, say whose the rows are."""

import os

import campuses
import numpy as np
import polars as pl
import pytest

import homeroom
from homeroom.rights.erasure import plan


@pytest.fixture
def campus(tmp_path):
    rng, campus = np.random.default_rng(0), tmp_path / "campus"
    for name, rows in {
        "a/air/S017/day.csv": campuses.air(rng, 30).with_columns(gas=5000.0),
        "a/air/S018/day.csv": campuses.air(rng, 30, first=30),
        "b/air/S020.csv": campuses.air(rng, 30),
    }.items():
        (campus / name).parent.mkdir(parents=True, exist_ok=True)
        rows.write_csv(campus / name)
    return campus


@pytest.fixture
def run(campus, tmp_path):
    return homeroom.train(campus, tmp_path / "run", experts=["own", "context"])


def test_a_pupils_folder_goes_and_so_does_its_history(run, campus, monkeypatch):
    assert pl.read_parquet(run.history_path("a", "air"))["gas"].max() == 5000
    monkeypatch.chdir(run.folder)
    assert plan(".", campus, person="S017").carry_out() == []
    assert [path.name for path in (campus / "a/air").iterdir()] == ["S018"]
    assert pl.read_parquet(run.history_path("a", "air"))["gas"].max() < 1000


def test_withdrawn_consent_takes_a_model_that_had_only_that_pupil(run, campus):
    (campus / "without-consent.csv").write_text("person\nS017\nS020\n")
    homeroom.refresh(run, campus)
    assert (run.cell("a", "air").rows, run.cell("b", "air").model) == (30, None)
    assert not run.history_path("b", "air").exists()
    assert any("without consent" in note and note.startswith("air in b") for note in homeroom.summarise(run).notes)


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege there")
def test_a_broken_link_stops_erasure_rather_than_passing_for_an_empty_campus(run, campus):
    (campus / "b/gone.csv").symlink_to(campus / "nowhere.csv")
    with pytest.raises(homeroom.HomeroomError, match="broken link"):
        plan(run.folder, campus, older_than=36_000)


def test_an_ignored_date_gives_rows_no_age(run, campus):
    pl.DataFrame({"date": ["2014-03-15", "2015-04-20"], "mark": [1, 2]}).write_csv(campus / "a/marks.csv")
    (campus / "homeroom.toml").write_text('[tasks.marks]\nignore = ["date"]\n')
    assert campus / "a/marks.csv" not in [change.path for change in plan(run.folder, campus, older_than=30).changes]
