import re
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from campuses import contents, frames, homeroom_says, settings
from classroom import air
from scipy import stats
from sklearn.metrics import f1_score

import homeroom
from homeroom import HomeroomError
from homeroom.reporting.comparisons import Gain

pytestmark = pytest.mark.xdist_group("reporting")
IDS = re.compile("pupil-\\d|serial-7781|Secret Name|Usual Name")


def test_it_opens_with_the_planted_faults_and_the_broken_limit_first(school, full, read):
    page = read(full.path)
    first = page.sections["attention"].partition("Next step:")
    assert first[0].endswith("Poor ventilation Look today ")
    assert "lab CO₂ (ppm) reached 2,600, above the limit of 2,000 Mon 9 Mar 03:00" in first[2]
    assert re.search(f"{re.escape(school.column)} (is|has stayed at) 40 ", page.sections["attention"])
    assert f"No readings: {school.task}" in page.sections["rooms"] and "Fine (1) art" in page.sections["rooms"]
    every = sum(len(one.episodes) for one in full.findings)
    assert (
        page.sections["episodes"].count("Mar ") >= every == len(re.findall("<td class=.time.>", full.path.read_text()))
    )
    statuses = {(one.room, one.task.name): one.status for one in full.findings}
    assert statuses == {
        (school.room, "air"): "raised",
        (school.room, school.task): "raised",
        ("art", "air"): "usual",
        ("art", school.task): "usual",
        ("lab", "air"): "limit",
        ("lab", school.task): "silent",
    }
    assert "2 of 3 rooms need attention" in page.sections["attention"]


def test_a_lasting_change_is_listed_once_with_both_levels(read, tmp_path):
    run = homeroom.train({"lab": {"air": air(0, 14)}}, tmp_path / "run", method="alone", experts=["own", "context"])
    warmer = {"lab": {"air": air(14, 7).with_columns(pl.col("temperature") + 2)}}
    section = read(homeroom.report(run, tmp_path / "page.html", test=warmer).path).sections["attention"]
    assert "1 lasting change" in section
    assert len(re.findall(r"has changed from about 19\.[567]\d* to about 21\.[567]", section)) == 1


def test_the_gain_is_over_a_real_run_of_the_alone_method(school, full, read, tmp_path):
    campus = shutil.copytree(school.train, tmp_path / "air", ignore=shutil.ignore_patterns("_*", "homeroom*"))
    given = {"timezone": "Asia/Shanghai", "tasks": {"air": {"time": "time", "device": "device"}}}
    alone = homeroom.train(campus, tmp_path / "alone", method="alone", settings=given)
    section = read(full.path).sections["gain"]
    for room in (school.room, "lab"):
        labels = pl.read_csv(school.test / room / "air.csv")["label"]
        before, after = (
            f1_score(labels, homeroom.score(run, school.test).frames[room]["air"]["alert"])
            for run in (alone, school.run)
        )
        assert f"{room} {before:.3f} → {after:.3f}" in section
    assert f"{school.task}: the gain is zero by construction" in section


@pytest.mark.parametrize(("shift", "verdict"), [(0.05, "better"), (0.002, "unclear"), (-0.05, "worse")])
def test_a_gain_is_called_clear_as_a_paired_t_test_calls_it(shift, verdict):
    alone = np.linspace(0.5, 0.9, 6)
    gain = Gain("air", list("abcdef"), alone, alone + shift + np.linspace(-0.02, 0.02, 6))
    interval = stats.ttest_rel(gain.together, gain.alone).confidence_interval()
    assert gain.margin == pytest.approx((interval.high - interval.low) / 2)
    assert gain.verdict == verdict
    assert replace(gain, rooms=["a"]).verdict == "unclear"


def test_groups_are_compared_over_all_rooms(school, full, read):
    scored = homeroom.score(school.run, school.test).frames
    rows = pl.concat(
        pl.read_csv((school.test / room / f"{school.task}.csv").read_bytes()).with_columns(
            scored[room][school.task]["alert"]
        )
        for room in (school.room, "art")
    ).filter(sex="F")
    (row,) = (row for row in read(full.path).rows if row[:2] == [school.task, "F"])
    assert (row[2], row[-1]) == (str(len(rows)), f"{f1_score(rows['label'], rows['alert']):.3f}")


def test_ids_show_only_when_asked_for(school, full, tmp_path):
    assert not IDS.search(full.path.read_text())
    named = homeroom.report(school.run, tmp_path / "ids.html", test=school.test, show_ids=True).path.read_text()
    for text in (
        "Pupils: pupil-0",
        "strap-of-pupil-0",
        "serial-7781",
        "Secret Name",
        "pupil-10.pdf",
        "It names pupils",
    ):
        assert text in named


def test_reporting_changes_neither_the_run_nor_the_ledger(school, tmp_path):
    before = contents(school.run.folder.parent)
    written = homeroom.report(school.run, tmp_path / "new" / "r.html", test=school.test, campus=school.train)
    assert contents(school.run.folder.parent) == before
    assert written.path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("kind", ["labelled", "unchecked", "assessment"])
def test_a_chinese_page_has_no_english_but_names(school, read, tmp_path, kind):
    options = {"labelled": {"test": school.test}, "unchecked": {}, "assessment": {"assessment": True}}[kind]
    page = read(homeroom.report(school.run, tmp_path / "zh.html", campus=school.train, lang="zh", **options).path)
    text = page.text
    for name in (school.room, school.column, school.run.manifest.id[:8]):
        text = text.replace(name, "")
    assert not re.findall(r"\b(?:the|of|is|and|a|to|in|for|with|no)\b", text, re.IGNORECASE)
    assert len(re.findall("[\u4e00-\u9fff]", text)) > 500
    assert kind == "assessment" or "相对误差" in page.sections["training"]


def test_without_labels_or_new_rows_it_says_what_it_can_and_how_to_get_the_rest(school, read, tmp_path):
    bare = {"lab": {"air": pl.read_csv(school.test / "lab" / "air.csv").drop("label", "time").to_pandas()}}
    page = read(homeroom.report(school.run, tmp_path / "r.html", test=bare, campus=school.train).path)
    assert "3 of 3 rooms need attention" in page.sections["attention"]  # the others sent nothing
    assert "above the limit of 2,000 No time given" in page.sections["attention"]
    assert "air: to compare each room's results on labelled readings" in page.sections["gain"]
    alone, together = map(float, re.search(r"air: .*? was (\S+) alone and (\S+) tog", page.sections["gain"]).groups())
    assert together - alone == pytest.approx(school.run.gains()["air"], abs=1e-3)
    page = read(homeroom.report(school.run, tmp_path / "r.html").path)
    assert "No new readings were checked" in page.sections["attention"]
    assert "300 readings" in page.sections["grid"]
    assert "False alerts to expect" in page.sections["fairness"]
    assert "ε = 4 and δ = 1e-05" in page.sections["privacy"]


def test_an_edge_server_reports_on_its_one_room(school, edge, read, tmp_path):
    test = {"lab": {"air": school.test / "lab" / "air.csv"}}
    page = read(homeroom.report(edge.run, tmp_path / "r.html", test=test, campus=edge.data).path)
    assert "The room needs attention" in page.sections["attention"]
    assert "air: no clear difference. Quality is" in page.sections["gain"]


def test_the_coordinator_reports_without_any_room(school, read, tmp_path):
    campus = school.run.manifest.campus
    manifest = school.run.manifest.model_copy(update={"campus": campus.model_copy(update={"rooms": {"lab": ()}})})
    page = read(homeroom.report(homeroom.Run(school.run.folder, manifest), tmp_path / "r.html").path)
    assert "Relative error" in page.sections["training"]
    assert "grid" not in page.sections


def test_predictions_a_room_without_a_model_and_no_guarantee(read, tmp_path):
    tasks = ("air", "pose", "marks")
    campus = frames(rooms=2, rows=60, tasks=tasks)
    campus["room-1"]["air"] = campus["room-1"]["air"].head(3)
    run = homeroom.train(
        campus, tmp_path / "run", settings=settings(*tasks), privacy=False, experts=["mixtures", "own"]
    )
    page = read(homeroom.report(run, tmp_path / "r.html", test=frames(1, rooms=2, rows=30, tasks=tasks)).path)
    assert "air: no model in room-1" in page.sections["attention"]
    assert "NO privacy guarantee" in page.sections["privacy"]
    assert "ε" not in page.text
    page = read(homeroom.report(run, tmp_path / "r.html", test=frames(1, rooms=2, rows=30, tasks=tasks[1:])).path)
    assert "No readings: air" in page.sections["rooms"]


def test_it_refuses_to_replace_another_file_or_to_be_published(school, tmp_path):
    (tmp_path / "mine.html").write_text("<p>mine")
    for out, options, said in [
        (tmp_path / "mine.html", {}, "not a page of Homeroom's"),
        (school.train / "lab" / "air.csv", {}, "not an HTML file"),
        (school.run.folder / "shared" / "r.html", {}, "may be published"),
        (tmp_path / "r.html", {"lang": "fr"}, "--lang en or --lang zh"),
        (tmp_path / "r.html", {"assessment": True}, "Give --campus"),
        (tmp_path / "r.html", {"assessment": True, "campus": school.train, "ledger": tmp_path / "no"}, "--ledger"),
    ]:
        with pytest.raises(HomeroomError, match=said):
            homeroom.report(school.run, out, **options)
    assert contents(tmp_path) == {"mine.html": b"<p>mine"}


def test_the_command(school, read, tmp_path):
    done = homeroom_says(
        "report", school.run.folder, "--test", school.test, "--lang", "zh", "--out", tmp_path / "r.html"
    )
    assert "Rooms that need attention: 2 of 3." in done.stdout, done.stderr
    assert "教室报告" in read(tmp_path / "r.html").text
