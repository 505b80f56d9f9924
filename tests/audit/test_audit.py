import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve
from typer.testing import CliRunner

from homeroom.campus import long_table, times
from homeroom.campus.loading import load_campus
from homeroom.cli import app
from homeroom.experiments.audit import findings, membership, neighbours
from homeroom.experiments.audit.transcript import Transcript
from homeroom.experts import recipe_for
from homeroom.federation import driver, transport
from homeroom.federation.in_memory import InMemory
from homeroom.federation.recipe import Recipe
from homeroom.models.bins import LEVELS
from homeroom.privacy import clipping
from homeroom.privacy.accounting import epsilon_of
from homeroom.privacy.gate import Gate


def transcript(campus, settings):
    loaded = load_campus(campus, settings)
    return Transcript(campus, loaded, list(loaded.schema.tasks))


@pytest.fixture(scope="module")
def bound(frames, settings):
    files, recipe = transcript(frames(), settings), recipe_for(settings.training, settings.privacy)
    return lambda: findings.bound_epsilon(InMemory(recipe, generator=np.random.default_rng(0)), files)[0]


def test_the_bound_stays_under_the_stated_epsilon_and_covers_every_release(bound):
    found = bound()
    assert 0.5 < found.epsilon < 4 < found.without_noise
    assert {one.release for one in found.releases} >= {
        "bins",
        "gaussian",
        "mixtures",
        "gram",
        "gradient",
        "class-shares",
        "room-losses",
    }
    assert all(0.1 < one.shift <= 1 and not one.side_door for one in found.releases)


def test_rounding_over_thousands_of_equal_rows_stays_within_the_bound(settings):
    rows = pl.DataFrame({"pupil": range(2700), "sex": "F", "c": 20.0, "d": 30.0, "course": "art", "label": "a"})
    campus = {room: {"marks": rows.with_columns(pupil=pl.format(room + "{}", "pupil"))} for room in "abc"}
    files = transcript(campus, settings.model_copy(update={"tasks": {"marks": settings.tasks["marks"]}}))
    private = InMemory(recipe_for(settings.training, settings.privacy), generator=np.random.default_rng(0))
    found, _ = findings.bound_epsilon(private, files)
    assert 0.9 < next(one.shift for one in found.releases if one.release == "gradient") <= 1


def a_tenth_of_the_noise(patch):
    noised = Gate._noised
    patch.setattr(Gate, "_noised", lambda self, sums, deviation: noised(self, sums, deviation / 10))


def no_clipping(patch):
    patch.setattr(clipping, "_MARGIN", 0.0)


def a_person_clipped_row_by_row(patch):
    patch.setattr(transport, "Source", lambda vectors, factors, _: clipping.Source(vectors, np.ones(len(factors))))


def a_persons_rows_taken_to_be_orthogonal(patch):
    def no_cross_terms(part, factors, places, count):
        wrong = np.bincount(places, factors**2 * clipping.squares(part), count)
        return by_person(part, factors, places, count)._replace(squares=wrong)

    by_person = clipping.by_person
    patch.setattr(clipping, "by_person", no_cross_terms)


def a_person_clipped_in_each_task(patch):
    whole = clipping._of_people

    def apart(blocks, people, bound):
        each = [whole({task: blocks[task]}, {task: people[task]}, bound) for task in blocks]
        norms = whole(blocks, people, bound)[clipping.NORMS]
        return {name: part for sums in each for name, part in sums.items()} | {clipping.NORMS: norms}

    patch.setattr(clipping, "_of_people", apart)


def bins_from_exact_quantiles(patch):
    update = driver._update

    def exact(progress, step, training):
        progress = update(progress, step, training)
        for task, model in progress.public.models.items() if step == "bins" else ():
            numbers = next(iter(training.transport._batches.values()))[task].features.numbers
            model.encoder.bins.quantiles[:] = np.nanquantile(numbers, LEVELS, axis=0).T
        return progress

    patch.setattr(driver, "_update", exact)


@pytest.mark.parametrize("plant", [a_persons_rows_taken_to_be_orthogonal, a_person_clipped_in_each_task])
def test_a_flaw_in_clipping_a_persons_mean_shows_in_how_far_a_release_moves(bound, monkeypatch, plant):
    plant(monkeypatch)
    assert max(one.shift for one in bound().releases) > 1.2


@pytest.mark.parametrize(
    "plant", [a_tenth_of_the_noise, no_clipping, a_person_clipped_row_by_row, bins_from_exact_quantiles]
)
def test_a_planted_flaw_raises_the_bound_above_the_stated_epsilon(bound, monkeypatch, plant):
    plant(monkeypatch)
    assert bound().epsilon > 4


@pytest.mark.parametrize("mu", [0.0, 0.5, 0.925, 2.0])
def test_the_bound_on_a_gaussian_mechanism_is_sound_and_not_idle(mu):
    said = np.random.default_rng(1).normal([[0], [mu]], size=(2, neighbours.GAMES))
    at_one_percent = np.log(norm.sf(norm.isf(0.01) - mu) / 0.01)
    assert at_one_percent - 0.8 <= neighbours.lower_bound(said, 1e-5) <= epsilon_of(mu**2, 1e-5)


def test_attack_figures_match_scikit_learn():
    rng = np.random.default_rng(0)
    members, others = rng.standard_normal(400) + 1, rng.standard_normal(500)
    found, truth, scores = membership.measure(members, others, rng), np.arange(900) < 400, np.r_[members, others]
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    assert found.auc.value == pytest.approx(roc_auc_score(truth, scores))
    assert found.found.value == pytest.approx(true[false <= 0.01].max())
    assert found.auc.low < norm.cdf(0.5**0.5) < found.auc.high


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("small"), np.random.default_rng(0)
    for room in ("r1", "r2", "r3"):
        frame = pl.DataFrame(20 + rng.standard_normal((200, 6)), schema=["<b>", *"uvwxy"], orient="row")
        (folder / room).mkdir()
        frame.with_columns(label=(frame["u"] > 20).cast(pl.Int8)).write_csv(folder / room / "quiz.csv")
    (folder / "homeroom.toml").write_text('[tasks.quiz]\nkind = "classification"\nclasses = [0, 1]\n')
    return folder


def test_the_command_finds_the_leak_without_privacy_and_leaves_the_campus_alone(small, tmp_path):
    before = sorted(small.rglob("*"))
    result = CliRunner().invoke(app, ["audit", str(small), "--out", str(tmp_path / "audit")])
    assert result.exit_code == 0, result.output
    assert sorted(small.rglob("*")) == before
    found = json.loads((tmp_path / "audit/audit.json").read_text())
    canaries = next(one for one in found["membership"] if one["target"] == "canaries")
    assert found["passed"] and canaries["plain"]["auc"]["value"] >= 0.7
    assert [one["layout"] for one in found["reading"]] == ["as saved", "wide", "long"]
    assert all(0 < one["refused"] < one["tried"] for one in found["reading"])
    recovered = found["reconstructions"]["quiz"]
    assert recovered["plain"] > 0.8 and max(recovered["noised"], recovered["masked"]) < 0.35
    page = (tmp_path / "audit/audit.html").read_text()
    assert f"<strong>{small.name}</strong> · {found['date']} · Homeroom {found['version']}" in page
    assert "Passed" in page and "<svg" in page and "&lt;b&gt;" in page and "<b>" not in page


def a_blank_unit_splits_every_series(patch):
    pivot = long_table._pivot

    def by_what_varies(sheets, task, declared, source):
        if sheets[0].get("unit").has_nulls():
            patch.setattr(long_table, "_NOT_TAGS", ())
            declared = declared.model_copy(update={"device": "unit"})
        try:
            return pivot(sheets, task, declared, source)
        finally:
            patch.setattr(long_table, "_NOT_TAGS", ("unit",))

    patch.setattr(long_table, "_pivot", by_what_varies)


def one_date_with_a_time_sends_all_to_midnight(patch):
    joined = times._joined

    def for_the_whole_file(sheet, dates, clocks, kin):
        return times._parts(sheet, dates, kin) if times.has_own_time(dates).any() else joined(sheet, dates, clocks, kin)

    patch.setattr(times, "_joined", for_the_whole_file)


@pytest.mark.parametrize(
    ("plant", "said"),
    [
        (a_blank_unit_splits_every_series, "(long), one unit changed others' rows with a blank cell under 'unit'"),
        (one_date_with_a_time_sends_all_to_midnight, "(wide), one unit changed others' rows with '2026-03-02 10:15'"),
    ],
)
def test_a_planted_fault_in_reading_fails_the_audit(small, monkeypatch, plant, said):
    plant(monkeypatch)
    monkeypatch.setattr(Recipe, "rounds", 3)
    assert [said in failure for failure in findings.audit(small).failures] == [True]


def test_the_command_fails_on_a_flaw(small, tmp_path, monkeypatch):
    a_tenth_of_the_noise(monkeypatch)
    monkeypatch.setattr(Recipe, "rounds", 3)
    result = CliRunner().invoke(app, ["audit", str(small), "--out", str(tmp_path / "audit")])
    assert result.exit_code == 1 and "FAILED" in result.output
    assert not json.loads((tmp_path / "audit/audit.json").read_text())["passed"]


def test_a_canary_pupil_has_more_rows_than_count_also_in_a_task_with_times(settings):
    rows = pl.DataFrame({"pupil": ["a", "b"], "time": "2026-03-02 10:15", "x": [1.5, 2.5]})
    campus = {room: {"t": rows.with_columns(pupil=room + pl.col("pupil"))} for room in ("r1", "r2")}
    planted = transcript(campus, settings.model_copy(update={"tasks": {}})).with_worst_unit(["t"])
    assert planted["r1"]["t"].frame["@time"].n_unique() == 1 + 64
