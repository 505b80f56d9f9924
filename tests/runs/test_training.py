import errno
import os
import stat

import campuses
import numpy as np
import polars as pl
import pytest

import homeroom
from homeroom import HomeroomError
from homeroom.privacy.accounting import cost_of
from homeroom.privacy.ledger import FILE_NAME, Ledger

POSE, NEW = campuses.frames(tasks=["pose"]), campuses.frames(seed=1, tasks=["pose"])


def train(out, frames=POSE, **options):
    options.setdefault("settings", campuses.settings(*frames["room-0"]))
    return homeroom.train(frames, out, **options)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.mark.parametrize(
    "options",
    [{"topology": topology} for topology in ("tree", "ring", "mesh")]
    + [{"method": method} for method in ("admm", "fedavg", "fedavgm", "ditto", "tmc", "alone", "pooled")],
    ids=str,
)
def test_every_method_and_graph_learns_with_the_network_alone(out, options):
    run = train(out, privacy=False, experts=["network"], rounds=15, **options)
    assert homeroom.evaluate(run, NEW).overall["f1"] > 0.8
    assert not (out / "shared").exists()
    assert Ledger(out.parent / FILE_NAME).spent_this_year() == 0


@pytest.mark.parametrize("options", [{}, {"topology": "ring"}, {"method": "tmc"}], ids=str)
def test_a_private_run_spends_exactly_its_epsilon_and_keeps_rooms_to_their_owner(out, options):
    run = train(out, campuses.frames(tasks=["pose"], rows=400), rounds=6, **options)
    assert run.manifest.guarantee.epsilon == pytest.approx(4)
    assert run.manifest.guarantee.shared_noise == (not options)
    assert Ledger(out.parent / FILE_NAME).spent_this_year() == pytest.approx(cost_of(4, 1e-5))
    assert [path.name for path in (out / "shared").iterdir()] == ["model.safetensors"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in (out / "rooms").rglob("*")} == {0o700, 0o600}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pooled"}, "Add --no-privacy"),
        ({"method": "fedavg", "topology": "ring"}, "works with p-admm and admm"),
        ({"method": "best"}, "method"),
        ({"epsilon": -1}, "epsilon"),
        ({"epsilon": 2, "privacy": False}, "contradict"),
        ({"epsilon": 11}, "above the cap"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(out, options, message):
    with pytest.raises(HomeroomError, match=message):
        train(out, **options)
    assert not list(out.parent.glob("run*"))


def test_the_seed_repeats_a_run_but_never_its_noise(tmp_path):
    def shared(name, **options):
        return (
            train(tmp_path / name, rounds=3, seed=5, **options)
            .shared.models["pose"]
            .states["network"]
            .parameters["skip"]
        )

    assert np.array_equal(shared("a", privacy=False), shared("b", privacy=False))
    assert not np.allclose(shared("c"), shared("d"))


def test_a_run_with_its_own_generator_claims_no_guarantee(out):
    run = train(out, rounds=3, generator=np.random.default_rng(0))
    assert run.manifest.guarantee is None
    assert not (out / "shared").exists()
    assert "NO privacy guarantee" in homeroom.summarise(run).privacy


def test_nothing_of_a_room_reaches_what_may_be_published(out):
    frames = campuses.frames(tasks=["pose"])
    frames["room-0"]["pose"] = frames["room-0"]["pose"].with_columns(
        pupil="MARKER" + pl.col("pupil"), strap=pl.lit("MARKER")
    )
    train(out, frames, rounds=3)
    holding = [name for name, content in campuses.contents(out).items() if b"marker" in content.lower()]
    assert holding == ["rooms/room-0/pose.safetensors"]


def test_a_task_that_drowns_in_noise_is_left_to_the_rooms_and_stops_spending(tmp_path):
    few = campuses.frames(tasks=["pose"], rooms=3, rows=30)
    drowned, alone = train(tmp_path / "a", few, epsilon=0.5), train(tmp_path / "b", few, method="alone")
    assert drowned.manifest.guarantee.epsilon == 0.5
    assert Ledger(tmp_path / FILE_NAME).spent_this_year() < cost_of(0.3, 1e-5)
    assert "too few people" in homeroom.summarise(drowned).tasks[0].learnt
    assert homeroom.evaluate(drowned, NEW).cells.equals(homeroom.evaluate(alone, NEW).cells)


def test_experts_that_share_nothing_spend_nothing(out):
    assert train(out, experts=["mixtures", "own"]).manifest.protection == "alone"
    assert not (out.parent / FILE_NAME).exists()


def test_the_state_does_not_grow_with_rounds(out):
    sizes = []

    def observe(stage, done, steps):
        if stage == "Learning together" and done > 1:  # the first checkpoint may not be written yet
            sizes.append((out.with_name("run.unfinished") / "checkpoint.safetensors").stat().st_size)

    train(out, rounds=40, observe=observe)
    assert sizes[-1] < sizes[9] + 2000  # four lines of losses


def test_the_order_of_rooms_and_rows_does_not_change_the_shared_model(tmp_path):
    turned = {room: {"pose": tasks["pose"].reverse()} for room, tasks in reversed(POSE.items())}
    first, second = (
        train(tmp_path / name, frames, rounds=5, generator=np.random.default_rng(0)).shared.models["pose"]
        for name, frames in (("a", POSE), ("b", turned))
    )
    np.testing.assert_allclose(*(one.states["network"].parameters["skip"] for one in (first, second)), atol=1e-4)


def test_a_room_too_small_for_a_threshold_is_counted_out(out):
    frames = campuses.frames(tasks=["air"], rooms=2, rows=30)
    frames["room-1"]["air"] = frames["room-1"]["air"][:3]
    notes = homeroom.summarise(train(out, frames)).notes
    assert "air in room-1: no model from these 3 rows: a threshold needs 8 normal rows, and it has 3" in notes
    assert "air in room-0: too few rows for a false-alert budget of 1%; expect up to 3.2%" in notes


def test_a_room_that_learns_its_incidents_alone_keeps_its_false_alert_budget(out):
    def rows(seed, count, incidents):  # labels that no reading foretells can only be learnt by heart
        frame = campuses.link(np.random.default_rng(seed), count, 0)
        return frame.with_columns(label=(np.random.default_rng(seed).random(count) < incidents).astype(int))

    run = train(out, {"room-0": {"link": rows(0, 300, 0.1)}}, method="alone")
    assert homeroom.score_rows(run, "room-0", "link", rows(1, 3000, 0))["alert"].mean() < 0.035


def test_a_room_without_labels_predicts_only_from_a_shared_model(tmp_path):
    frames = POSE | {"room-3": {"pose": POSE["room-3"]["pose"].drop("label")}}
    assert homeroom.evaluate(train(tmp_path / "a", frames), {"room-3": NEW["room-3"]}).overall["f1"] > 0.8
    notes = homeroom.summarise(train(tmp_path / "b", frames, method="alone")).notes
    assert any("room-3: no model from these 200 rows: none has a label" in note for note in notes)


def test_tasks_of_only_categories_or_one_column_work(out):
    rng = np.random.default_rng(0)
    tasks = {
        "door": pl.DataFrame({"state": rng.choice(["open", "shut"], 300)}),
        "lamp": pl.DataFrame({"on": rng.random(300) < 0.5}),
    }
    run = homeroom.train(dict.fromkeys(POSE, tasks), out, rounds=3)
    scored = homeroom.score_rows(run, "room-0", "door", pl.DataFrame({"state": ["open", "forced"]}))
    assert scored["alert"].to_list() == [0, 1]
    assert scored["reason"][1].startswith('state is "forced"')
    assert homeroom.score_rows(run, "room-0", "lamp", tasks["lamp"])["alert"].mean() < 0.05


def test_refresh_takes_in_a_new_room_and_a_new_task_and_spends_nothing(out):
    run = train(out, rounds=20)
    ledger, before = (out.parent / FILE_NAME).read_bytes(), campuses.contents(out)
    rng = np.random.default_rng(3)
    later = {"attic": {"pose": campuses.pose(rng, 30), "marks": campuses.marks(rng, 300)}}
    homeroom.refresh(run, later, settings=campuses.settings("marks"))

    after = campuses.contents(out)
    assert {name for name in before if after[name] != before[name]} == {"run.json"}
    assert (out.parent / FILE_NAME).read_bytes() == ledger
    cells = homeroom.evaluate(out, {"attic": campuses.frames(seed=4, tasks=["pose", "marks"])["room-0"]}).overall
    assert cells["f1"] > 0.8
    assert cells["r2"] > 0.85


def test_a_run_is_never_overwritten_unasked_and_a_stranger_never(out, tmp_path):
    first = train(out, method="alone", experts=["own"]).manifest.id
    with pytest.raises(HomeroomError, match="already holds a run"):
        train(out)
    assert train(out, resume=True, method="alone", experts=["own"]).manifest.id == first
    with pytest.raises(HomeroomError, match="began with other options"):
        train(out, resume=True)
    (out / "report.html").write_text("mine")
    with pytest.raises(HomeroomError, match=r"report\.html would be deleted"):
        train(out, overwrite=True)
    (out / "report.html").unlink()
    assert train(out, experts=["own"], overwrite=True).manifest.id != first
    with pytest.raises(HomeroomError, match="is not a run"):
        train(tmp_path, overwrite=True)


@pytest.mark.parametrize("writes", [0, 3, 12, 30])
def test_a_full_disk_leaves_the_earlier_run_whole_and_the_new_one_resumable(out, monkeypatch, writes):
    train(out, experts=["own"])
    before, left, fsync = campuses.contents(out), iter(range(writes)), os.fsync

    def full(handle):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(handle)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(HomeroomError, match=r"Cannot write .*No space left on device\. Free some space"):
            train(out, rounds=6, overwrite=True)
    assert campuses.contents(out) == before
    resumed = train(out, rounds=6, overwrite=True, resume=True).manifest
    assert resumed.together == ("pose",)
    assert Ledger(out.parent / FILE_NAME).spent_by(resumed.id) <= cost_of(4, 1e-5) + 1e-9


@pytest.mark.parametrize("name", ["run.json", "rooms/room-0/pose.safetensors"])
@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:-1] + bytes([b[-1] ^ 1]), None])
def test_a_damaged_run_names_its_file(out, name, damage):
    train(out, experts=["own"])
    path = out / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(HomeroomError, match=path.name):
        homeroom.score(out, NEW)


def test_scores_replace_only_scores(out, tmp_path):
    run = train(out, experts=["own"])
    for _ in range(2):
        homeroom.score(run, NEW, tmp_path / "scored", overwrite=True)
    POSE["room-0"]["pose"].write_parquet(tmp_path / "scored/room-0/pose.parquet")
    with pytest.raises(HomeroomError, match="must not replace"):
        homeroom.score(run, NEW, tmp_path / "scored", overwrite=True)


def test_a_run_from_a_later_release_is_refused(out):
    train(out, experts=["own"])
    (out / "run.json").write_text('{"format": 99}')
    with pytest.raises(HomeroomError, match="Upgrade Homeroom"):
        homeroom.Run(out)
