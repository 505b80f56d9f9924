import itertools
import json
import re
import shutil

import numpy as np
import polars as pl
import pytest
from filelock import FileLock
from typer.testing import CliRunner

import homeroom
from homeroom import storage
from homeroom.campus.loading import load_table
from homeroom.campus.schema import Number, Task
from homeroom.campus.settings import Settings
from homeroom.cli import app
from homeroom.episodes.episode import digest
from homeroom.episodes.memory import Memory
from homeroom.episodes.store import Store
from homeroom.live.episodes import Episodes
from homeroom.rights import erasure
from homeroom.rights.erasure import plan

BEATS = Number(name="beats", limits=(0, 70))


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def spelling(*folders):
    """The files that hold the id."""
    texts = {
        path: pl.read_parquet(content).write_csv().encode() if path.suffix == ".parquet" else content
        for path, content in contents(*folders).items()
    }
    return [path for path, text in texts.items() if re.search(rb"s017(?!0)", text, re.IGNORECASE)]


def remembers_them(run):
    """Their readings lie far from everyone else's, so a model that holds them finds them ordinary."""
    run = homeroom.Run(run)
    table, _ = load_table(
        pl.DataFrame({"beats": [333.0], "steps": [30.0]}), run.manifest.campus.tasks["band"], Settings()
    )
    return run.cell("a", "band").model.panel.own["neighbours"].judge(table)["neighbours"].item() < 1


def forget(*arguments, answer=None):
    return CliRunner().invoke(app, ["forget", *map(str, arguments)], input=answer)


def test_it_shows_asks_exports_erases_and_refits(campus, band, tmp_path):
    run = homeroom.train(campus, tmp_path / "run").folder
    rows = pl.read_csv(campus / "a/band.csv")
    (campus / "roster.csv").write_text("person,room\nS016,a\nS017,a\n")
    (campus / "b/band").mkdir()
    band(["S017"], days=2).write_csv(campus / "b/band/visit.csv")
    (campus / "a/.band.csv.k3j2h1g0").write_text("S017, in a write that a crash cut short")
    (campus / "a/band.csv").chmod(0o640)
    mode = (campus / "a/band.csv").stat().st_mode
    before = contents(campus, run)
    spent = f"ε = {homeroom.Run(run).manifest.guarantee.epsilon:.3g}"
    assert remembers_them(run)

    refused = forget(run, campus, "--person", "s017", answer="n\n")
    assert refused.exit_code == 1 and "cannot be recalled" in refused.output and spent in refused.output
    assert contents(campus, run) == before

    result = forget(run, campus, "--person", "s017", "--export", tmp_path / "theirs", "--yes")
    assert result.exit_code == 0, result.output
    assert spelling(campus, run) == [] and not remembers_them(run)
    assert pl.read_csv(campus / "a/band.csv").equals(rows.filter(pl.col("pupil") != "S017"))
    assert pl.read_csv(tmp_path / "theirs/a/band.csv").equals(rows.filter(pl.col("pupil") == "S017"))
    assert (campus / "a/band.csv").stat().st_mode == mode
    for same in (campus / "b/band.csv", campus / "homeroom-ledger.jsonl", run / "shared/model.safetensors"):
        assert same.read_bytes() == before[same]


def test_someone_without_consent_stays_left_out_although_their_id_goes(campus, band, tmp_path):
    (campus / "without-consent.csv").write_text("name,pupil\nAnn,S017\nBo,S016\n")
    run = homeroom.train(campus, tmp_path / "run").folder
    for _ in range(2):
        assert plan(run, campus, person="S017").carry_out() == []
    assert spelling(campus, run) == []
    assert re.fullmatch(r"name,pupil\n(,sha256:\w{64}\n){2}Bo,S016\n", (campus / "without-consent.csv").read_text())
    band().write_csv(campus / "a/band.csv")
    assert homeroom.refresh(run, campus).cell("a", "band").rows == 20


def test_a_run_without_a_guarantee_becomes_the_one_trained_without_them(campus, tmp_path):
    run = homeroom.train(campus, tmp_path / "run", privacy=False).folder
    plan(run, campus, person="S017").carry_out()
    fresh = homeroom.train(campus, tmp_path / "fresh", privacy=False).folder
    assert (run / "unprotected/model.safetensors").read_bytes() == (
        fresh / "unprotected/model.safetensors"
    ).read_bytes()


@pytest.mark.parametrize("privacy", [True, False])
def test_an_unfinished_run_keeps_only_what_is_private_and_can_be_resumed(campus, tmp_path, privacy):
    def crash(stage, done, steps):
        if stage == "Fitting each room":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        homeroom.train(campus, tmp_path / "run", privacy=privacy, observe=crash)
    assert spelling(tmp_path / "run.unfinished")
    plan(tmp_path / "run", campus, person="S017").carry_out()
    left = {path.name for path in (tmp_path / "run.unfinished").iterdir()}
    assert left == ({"run.json", "checkpoint.safetensors", "shared"} if privacy else {"run.json"})
    assert not remembers_them(homeroom.train(campus, tmp_path / "run", privacy=privacy, resume=True).folder)


def test_an_interruption_at_any_write_loses_nobody_else_and_is_finished_by_a_second_call(campus, tmp_path, monkeypatch):
    (campus / "roster.csv").write_text("person,room\nS016,a\nS017,a\n")
    homeroom.train(campus, campus / "run")
    others = pl.read_csv(campus / "a/band.csv").filter(pl.col("pupil") != "S017")
    for fatal in itertools.count():
        copy, writes, replace = shutil.copytree(campus, tmp_path / str(fatal)), itertools.count(), type(campus).replace

        def failing(draft, path, fatal=fatal, writes=writes, replace=replace):
            if next(writes) >= fatal:
                raise OSError(28, "No space left on device")
            return replace(draft, path)

        with monkeypatch.context() as patch:
            patch.setattr(type(campus), "replace", failing)
            try:
                plan(copy / "run", copy, person="S017").carry_out()
                break
            except homeroom.HomeroomError:
                assert pl.read_csv(copy / "a/band.csv").filter(pl.col("pupil") != "S017").equals(others)
                assert homeroom.Run(copy / "run").cell("a", "band").model
        plan(copy / "run", copy, person="S017").carry_out()
        assert spelling(copy) == [] and not remembers_them(copy / "run")
    assert fatal > 5


def test_rows_past_the_retention_period_go_from_files_and_history(campus, band, tmp_path):
    (campus / "b/band").mkdir()
    band(["S020"], days=40).head(5).write_csv(campus / "b/band/old.csv")
    (campus / "terms.csv").write_text("date,what\n2001-09-01,opening\n")
    run = homeroom.train(campus, tmp_path / "run").folder
    rows = pl.read_csv(campus / "a/band.csv")
    assert forget(run, campus, "--older-than", 7, "--yes").exit_code == 0
    assert pl.read_csv(campus / "a/band.csv").equals(rows.tail(21))
    assert not (campus / "b/band/old.csv").exists() and "2001" in (campus / "terms.csv").read_text()
    assert len(pl.read_parquet(run / "rooms/a/band.history.parquet")) == homeroom.Run(run).cell("a", "band").rows == 21


@pytest.mark.parametrize("privacy", [True, False])
def test_a_campus_can_be_erased_to_its_last_row(campus, band, tmp_path, privacy):
    for room in "ab":
        band().head(30).write_csv(campus / room / "band.csv")
    run = homeroom.train(campus, tmp_path / "run", privacy=privacy).folder
    plan(run, campus, older_than=2).carry_out()
    assert not list(tmp_path.rglob("*.csv")) + list(tmp_path.rglob("*.parquet"))
    assert [summary.rooms for summary in homeroom.summarise(homeroom.Run(run)).tasks] == [0]


def test_a_room_with_no_row_left_keeps_no_model(campus, band, tmp_path):
    band(["S017"]).write_csv(campus / "a/band.csv")
    run = homeroom.train(campus, tmp_path / "run").folder
    plan(run, campus, person="S017").carry_out()
    assert homeroom.Run(run).cell("a", "band").model is None and homeroom.Run(run).cell("b", "band").model
    assert spelling(campus, run) == []


def test_live_episodes_keep_nothing_of_theirs(campus, tmp_path, monkeypatch):
    run, live = homeroom.train(campus, tmp_path / "run").folder, campus / "a/.live"
    live.mkdir()
    episodes, task = Episodes(campus / "a"), Task(name="band", time="time", device="device", numbers=(BEATS,))
    episodes.follow("band", Settings(), Memory(), is_worn=True)
    rows = pl.DataFrame({"time": "2023-11-14 22:13", "device": ["band-S017", "band-S016"], "beats": [333.25, 71.25]})
    episodes.take("band", load_table(rows, task, Settings())[0], None, 1.7e9)
    episodes.save(1.7e9)
    size = (live / "episodes.jsonl").stat().st_size
    monkeypatch.setattr(storage, "_LENDING", 0)
    with FileLock(live / "lock"), pytest.raises(homeroom.HomeroomError, match="does not make way"):
        plan(run, campus, person="S017").carry_out()

    plan(run, campus, person="S017").carry_out()
    text = b"".join(contents(live).values()).decode(errors="replace")
    assert "333.25" not in text and digest("band-S017") not in text
    assert "71.25" in text and f"/{digest('band-S016')}" in text
    assert len(Store(campus / "a").episodes()) == 2
    assert (live / "episodes.jsonl").stat().st_size == size
    assert len([json.loads(line) for line in (live / "episodes.jsonl").read_text().splitlines()]) == 2


def test_what_cannot_be_erased_is_named(campus, tmp_path):
    run = homeroom.train(campus, tmp_path / "run").folder
    (campus / "a/notes.md").write_text("S017 lost a wristband.", encoding="utf-16")
    result = forget(run, campus, "--person", "S017", "--yes")
    assert result.exit_code == 1 and "notes.md" in result.output


def test_nothing_is_erased_if_a_file_is_unreadable_or_has_changed(campus, tmp_path):
    run = homeroom.train(campus, tmp_path / "run").folder
    planned = plan(run, campus, person="S017")
    with (campus / "a/band.csv").open("a") as file:
        file.write(",band-S016,S016,70,30\n")
    (campus / "b/watch.parquet").write_text("damaged")
    before = contents(campus, run)
    with pytest.raises(homeroom.HomeroomError, match="has changed"):
        planned.carry_out()
    with pytest.raises(homeroom.HomeroomError, match=r"watch\.parquet"):
        plan(run, campus, person="S017")
    with pytest.raises(homeroom.HomeroomError, match="outside both"):
        planned.export(campus / "theirs")
    assert contents(campus, run) == before


@pytest.mark.parametrize("asked", [{}, {"person": "S017", "older_than": 9}, {"person": " "}, {"older_than": np.nan}])
def test_a_request_must_be_one_person_or_one_age(campus, asked):
    with pytest.raises(homeroom.HomeroomError, match="Give"):
        erasure.plan(campus, campus, **asked)
