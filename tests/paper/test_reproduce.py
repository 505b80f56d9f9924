"""The command, once, on a tiny campus with two devices and a made-up file in the layout of Lumos5G."""

import io
import re
import tarfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats
from typer.testing import CliRunner

from homeroom.cli import app
from homeroom.errors import HomeroomError
from homeroom.experiments.paper import claims, results, tables
from homeroom.experiments.paper.results import SIMULATED, Effort

TINY = Effort(seeds=1, days=1, pupils=8, test_days=1, rounds=0.02, sizes=(4, 100), histories=(1,))


def run(*arguments):
    return CliRunner().invoke(app, ["reproduce", *map(str, arguments)], catch_exceptions=False).output


def write_traces(path):
    with tarfile.open(path, "w:gz") as archive:
        for number in range(9):
            walk = 100 + np.random.default_rng(number).normal(0, 5, 120).cumsum()
            log = "".join(f"{second} {value}\n" for second, value in enumerate(walk)).encode()
            member = tarfile.TarInfo(f"{number}.log")
            member.size = len(log)
            archive.addfile(member, io.BytesIO(log))


def test_reproduce_writes_the_page_and_judges_by_the_measurements(tmp_path, monkeypatch):
    """One test, since each worker would otherwise train again."""
    monkeypatch.setattr("homeroom.simulation.campus.TASKS", ("band", "tablet"))
    monkeypatch.setattr(results, "QUICK", TINY)
    (files := tmp_path / "files").mkdir()
    write_traces(files / "traces.tar.gz")
    (files / "<b>notes").touch()
    out = tmp_path / "out"

    assert "quick run" in run("--out", out, "--quick", "--data", f"lumos5g={files}")
    assert {path.name for path in tmp_path.iterdir()} == {"files", "out"}
    check_page(out)
    check_tables(out)
    check_verdicts(results.load(out))

    page = (out / "index.html").read_bytes()
    (out / "index.html").unlink()
    monkeypatch.delattr("homeroom.experiments.paper.trial.drive")
    run("--out", out, "--redraw")
    assert (out / "index.html").read_bytes() == page


def check_page(out):
    page = (out / "index.html").read_text()
    assert "Quick run." in page
    assert "&lt;b&gt;notes" in page
    for verdict, count in pl.read_csv(out / "claims.csv")["verdict"].value_counts().rows():
        assert f">{count} {verdict}<" in page
    assert page.count("<svg") == 7
    links = set(re.findall(r'<a href="([^"]+)"', page))
    assert links >= {f"figure-{number}.{kind}" for number in range(1, 7) for kind in ("svg", "png")}
    assert links == {path.name for path in out.iterdir()} - {"index.html", "raw"}
    assert set(pl.read_csv(out / "figure-4.csv")["data"]) == {SIMULATED, "lumos5g"}


def check_tables(out):
    cells = pl.read_parquet(out / "raw" / "cells.parquet")
    first = pl.read_csv(out / "table-1.csv")
    assert first["budget", "task"].rows() == [(0.003, "band"), (0.003, "tablet"), (0.01, "band"), (0.01, "tablet")]
    for row in first.to_dicts():
        own = cells.filter(task=row["task"], budget=row["budget"])
        assert row["recall"] == pytest.approx(own.filter(method="p-admm")["recall"].mean())
        assert row["product_f1"] == pytest.approx(own.filter(method="product")["f1"].mean())
        assert row["always_f1"] == pytest.approx(np.mean([stats.hmean([share, 1]) for share in own["mean_label"]]))
    regression = pl.read_csv(out / "methods.csv").filter(data="lumos5g")
    assert regression["tmc"].item() == pytest.approx(cells.filter(data="lumos5g", method="tmc")["r2"].mean())
    sizes = pl.read_parquet(out / "raw" / "sizes.parquet")
    assert sizes.group_by("rooms").len().sort("rooms").rows() == [(1, 6), (4, 6), (100, 6)]
    weights = pl.read_parquet(out / "raw" / "weights.parquet")
    assert weights.group_by("round", "task").agg(pl.col("p").sum())["p"].to_numpy() == pytest.approx(1)


def check_verdicts(found):
    """Put made-up figures for three seeds in the place of the measured ones."""

    def invented(leads, recall=0.96):
        lead = pl.col("seed").replace_strict(range(3), leads) * (pl.col("method") == "p-admm")
        cells = pl.concat(found.cells.with_columns(seed=seed) for seed in range(3))
        return replace(found, cells=cells.with_columns(f1=0.9 + lead, precision=0.8 + lead, recall=recall))

    def verdicts(made, *starts):
        judged = claims.judge(made)
        return [next(one.verdict for one in judged if one.paper.startswith(start)) for start in starts]

    yes, no, undecided = "reproduced", "not reproduced", "undecided"
    asked = "Recall > 0.95", "The fairness model raises", "The method has a higher F1"
    assert verdicts(invented([0.03, 0.031, 0.029]), *asked) == [yes, yes, yes]
    assert verdicts(invented([0.01, 0.011, 0.009], recall=0.95 - 1e-3), *asked) == [no, no, yes]
    assert verdicts(invented([0.09, -0.03, 0.03]), *asked) == [yes, undecided, undecided]
    assert verdicts(invented([-0.03, -0.031, -0.029]), *asked) == [yes, no, no]
    assert tables.fairness(invented([0.03, 0.04, 0.05]))["gain"].to_numpy() == pytest.approx(0.04)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "mobile"], "NAME=PATH"),
        (["--data", "simulated=."], "names the made-up campus"),
        (["--data", "theirs=."], "no data set called"),
        (["--data", "mobile=nowhere.csv"], "nowhere.csv does not exist"),
        (["--redraw"], "missing or damaged"),
        (["--redraw", "--quick"], "trains nothing"),
    ],
)
def test_bad_options_are_refused_and_leave_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.setattr(results, "FULL", TINY)
    with pytest.raises(HomeroomError, match=message):
        run("--out", tmp_path / "out", *arguments)
    assert not list(tmp_path.iterdir())


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(HomeroomError, match="already exists"):
        run("--out", tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"
