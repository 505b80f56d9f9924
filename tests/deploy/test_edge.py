"""The edge decides, whatever it is asked."""

import secrets
import shutil
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from deploy.district import ROOMS, MemoryLink, Noise, deployed, kit_of

import homeroom
from homeroom import extend
from homeroom.campus.settings import PrivacySettings, TrainingSettings
from homeroom.deploy.edge import Edge
from homeroom.deploy.edge_data import EdgeData
from homeroom.deploy.kit import COORDINATOR
from homeroom.deploy.messages import Post, Reply, Request, Terms, deployable
from homeroom.errors import HomeroomError
from homeroom.experts import recipe_for
from homeroom.federation.driver import begin, started
from homeroom.federation.public import SharedModel
from homeroom.models.encoder import blank
from homeroom.privacy import masks
from homeroom.privacy.accounting import cost_of
from homeroom.privacy.ledger import Ledger
from homeroom.runs import archive

pytestmark = deployed
TERMS = Terms("a" * 32, ROOMS, TrainingSettings(rounds=2), PrivacySettings())
RECIPE = deployable(TERMS.training, TERMS.privacy)


@pytest.fixture
def request_(kits):
    charter = kit_of(kits, COORDINATOR).card.charter
    public = begin({name: SharedModel(blank(task, 1.0)) for name, task in charter.tasks.items()}, 3).public
    return Request(TERMS, "b" * 32, charter.rooms, "bins", public)


def edge_of(kits, data, room=ROOMS[0], **options):
    return Edge(kit_of(kits, room), data, ledger=kits / room / "ledger.jsonl", **options)


def ask(edge, request):
    """With the plan's digest as a coordinator of this release gives it, unless the terms have one."""
    terms = request.terms
    with suppress(HomeroomError):
        digest = recipe_for(terms.training, terms.privacy).digest(edge._charter.tasks.values(), len(terms.rooms))
        request = replace(request, terms=replace(terms, plan=terms.plan or digest))
    body = archive.to_bytes(request)
    return edge.answer(archive.from_bytes(body, Request), body)


def fresh(request, **changes):
    return replace(request, nonce=secrets.token_hex(16), **changes)


def test_unsafe_plans_and_rosters_are_refused_and_cost_nothing(kits, campus, request_):
    edge, roster = edge_of(kits, campus), request_.roster
    stranger = masks.Keyring(bytes(32)).public
    for code, changes in (
        ("release", {"terms": replace(TERMS, plan="of another release")}),
        ("unprotected", {"terms": replace(TERMS, privacy=None)}),
        ("unprotected", {"terms": replace(TERMS, privacy=PrivacySettings(colluding=0))}),
        ("cap", {"terms": replace(TERMS, privacy=PrivacySettings(epsilon=11, yearly_cap=1000))}),
        ("unsupported", {"terms": replace(TERMS, training=TrainingSettings(local_steps=2))}),
        ("unsupported", {"terms": replace(TERMS, training=TrainingSettings(method="pooled"))}),
        ("roster", {"roster": {"east": roster["east"]}}),
        ("roster", {"roster": {room: roster[room] for room in ROOMS[1:]}}),
        ("keys", {"roster": roster | {"north": stranger}}),
        ("keys", {"roster": roster | {"twin": roster["north"]}}),
        ("keys", {"roster": roster | {"gone": kit_of(kits, "gone").keyring.public}}),
        ("state", {"release": "rows"}),
    ):
        assert ask(edge, replace(request_, **changes)) == (code, None)
    assert not edge.ledger.path.exists()


def test_the_rooms_own_cap_outranks_the_kits(kits, campus, request_, tmp_path):
    data = shutil.copytree(campus / "east", tmp_path / "data")
    (data / "homeroom.toml").write_text("[privacy]\nyearly_cap = 3\n")
    edge = Edge(kit_of(kits, "east"), data)
    assert ask(edge, request_) == ("cap", None)
    assert ask(edge, replace(request_, terms=replace(TERMS, privacy=PrivacySettings(epsilon=2))))[0] is None
    assert (data / "homeroom-ledger.jsonl").exists()


def test_a_nonce_is_answered_once_also_across_a_restart(kits, campus, request_):
    assert ask(edge_of(kits, campus), request_)[0] is None
    assert ask(edge_of(kits, campus), request_) == ("repeated", None)


def test_asking_again_and_again_stops_at_the_runs_budget(kits, campus, request_):
    edge = edge_of(kits, campus)
    codes = [ask(edge, fresh(request_))[0] for _ in range(25)]
    assert (codes[0], codes[-1]) == (None, "spent")
    assert len(edge.ledger.entries) == codes.count(None)
    assert 0.9 * 0.925**2 < edge.ledger.spent_by(TERMS.run) <= 0.9252**2


def test_a_state_of_other_shapes_or_with_wild_numbers_is_refused(kits, campus, request_):
    edge, public = edge_of(kits, campus), started(RECIPE, request_.public)
    air, tablet = public.models["air"], public.models["tablet"]
    mixed, network, encoder = air.states["mixtures"], tablet.states["network"], air.encoder
    models = [
        air.with_state("mixtures", replace(mixed, mixtures=(mixed.gaussian,) * 2)),
        air.with_state(
            "mixtures", replace(mixed, gaussian=replace(mixed.gaussian, means=mixed.gaussian.means * np.nan))
        ),
        air.with_state("network", network),
        tablet.with_state("network", replace(network, parameters={"skip": network.parameters["skip"][:, :2]})),
        tablet.with_state("network", replace(network, name="another")),
        air.with_state(
            "", replace(encoder, bins=replace(encoder.bins, edges=tuple(e[::-1] for e in encoder.bins.edges)))
        ),
        air.with_state("", replace(encoder, bins=replace(encoder.bins, count=-5.0))),
        air.with_state("", replace(encoder, task=encoder.task.model_copy(update={"label": "a"}))),
    ]
    states = [replace(public, models=public.models | {model.encoder.task.name: model}) for model in models]
    for state in (*states, replace(public, rooms={}), replace(public, bounds={"bins": 0.0})):
        assert ask(edge, fresh(request_, public=state)) == ("state", None)
    assert not edge.ledger.entries
    assert ask(edge, fresh(request_, public=public))[0] is None


def test_an_extension_runs_only_if_the_kit_names_it_and_it_is_installed(kits, campus, request_):
    extend.register("installed", extend.detector("theirs", object))
    kit = kit_of(kits, "east")

    def answer(name, in_kit):
        training = TrainingSettings(experts=("mixtures", name))
        settings = kit.card.charter.settings.model_copy(update={"training": training} if in_kit else {})
        card = kit.card.model_copy(update={"charter": kit.card.charter.model_copy(update={"settings": settings})})
        edge = Edge(replace(kit, card=card), campus, ledger=kits / "ledger.jsonl")
        return ask(edge, fresh(request_, terms=replace(TERMS, training=training), public=None))[0]

    assert [answer("installed", in_kit) for in_kit in (False, True)] == ["extension", None]
    with pytest.raises(HomeroomError, match="no expert called 'absent'"):
        answer("absent", in_kit=True)


@pytest.mark.parametrize(("rooms", "share"), [(ROOMS, 1 / 2), (ROOMS[1:], 1)])
def test_each_room_adds_its_share_of_noise_to_every_number(kits, campus, request_, rooms, share):
    """Three rooms less one that may collude leave a half to each. Two cannot share. The last room lacks a task."""
    totals = []
    for scale in (0, 1):
        request = fresh(request_, roster={room: request_.roster[room] for room in rooms})
        noises = {room: Noise(lambda _, on=scale * (room == ROOMS[-1]): on) for room in rooms}
        words = [ask(edge_of(kits, campus, room, generator=noises[room]), request)[1] for room in rooms]
        totals.append(np.sum(words, axis=0).view(np.int64) * masks.STEP)
    cost = edge_of(kits, campus, ROOMS[-1]).ledger.entries[0].cost
    sizes = (2, 2 * 140 + 1, 140 + 3)  # the people's norms, then each task's buckets and classes
    drawn = np.concatenate([Noise().standard_normal(size) for size in sizes])
    np.testing.assert_allclose(totals[1] - totals[0], drawn * np.sqrt(share / cost), atol=1e-6)


def test_only_people_whom_the_roster_places_here_feed_releases(kits, campus, tmp_path):
    data = shutil.copytree(campus / "north", tmp_path / "data")
    assert len(EdgeData(kit_of(kits, "north"), data).rows(0)["tablet"]) == 0
    (data / "roster.csv").write_text("person,room\nplain-north-0,north\nplain-north-1,east\n")
    data = EdgeData(kit_of(kits, "north"), data)
    assert {task: len(rows) for task, rows in data.rows(0).items()} == {"air": 250, "tablet": 1}
    assert any(note.text.startswith("298 rows belong to people who are not in roster.csv") for note in data.warnings)


@pytest.mark.parametrize("named", ["", "north"])
def test_the_campuss_list_of_people_without_consent_counts_and_other_rooms_are_not_read(kits, campus, tmp_path, named):
    data = shutil.copytree(campus, tmp_path / "data")
    (data / "without-consent.csv").write_text("person\nplain-north-0\n")
    (data / "east" / "air.csv").write_bytes(b"\0")
    assert len(EdgeData(kit_of(kits, "north"), data / named).rows(0)["tablet"]) == 299


def test_a_folder_without_the_rooms_files_is_an_error(kits, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "other.csv").write_text("a\n1\n")
    with pytest.raises(HomeroomError, match="no file for any of the tasks air, tablet"):
        edge_of(kits, tmp_path / "data")


def test_one_room_cannot_speak_for_another(kits):
    links = {}
    centre, east = MemoryLink(COORDINATOR, links), MemoryLink("east", links)
    post, hello = Post(kit_of(kits, COORDINATOR), centre), archive.to_bytes(Reply("c" * 32, 0, 10))
    Post(kit_of(kits, "north"), east).send(COORDINATOR, hello)
    assert post.receive(Reply, 1) is None
    Post(kit_of(kits, "east"), east).send(COORDINATOR, hello)
    assert post.receive(Reply, 1)[0] == "east"


def test_terms_above_the_rooms_own_epsilon_are_refused(kits, campus, request_, tmp_path):
    data = shutil.copytree(campus / "east", tmp_path / "data")
    for own, answers in (
        ("", ["epsilon", None, None]),
        ("epsilon = 1", ["epsilon", "epsilon", None]),
        ("epsilon = 5", [None] * 3),
    ):
        (data / "homeroom.toml").write_text(f"[privacy]\n{own}\n")
        offers = [
            Request(replace(TERMS, privacy=PrivacySettings(epsilon=e)), "c" * 32, request_.roster) for e in (5, 4, 1)
        ]
        assert [ask(edge_of(kits, data), offer)[0] for offer in offers] == answers


def test_a_column_of_pupils_that_the_schema_lacks_is_refused(kits, campus, request_, tmp_path):
    data, said = shutil.copytree(campus / "east", tmp_path / "data"), []
    pl.read_csv(data / "air.csv").with_columns(student_id=pl.lit("S1")).write_csv(data / "air.csv")
    edge = edge_of(kits, data, say=said.append)
    assert ask(edge, request_) == ("unit", None) and not edge.ledger.entries
    assert any("'student_id' tells people apart" in line for line in said)


def test_train_and_an_edge_on_one_folder_keep_one_ledger(kits, campus, request_, tmp_path):
    data, said = shutil.copytree(campus, tmp_path / "data"), []
    for named in (data, data / "east"):
        assert ask(Edge(kit_of(kits, "east"), named, say=said.append), fresh(request_))[0] is None
    assert ["NEW" in line for line in said if str(data / "homeroom-ledger.jsonl") in line] == [True, False]
    assert len(homeroom.preview(data, tmp_path / "run").ledger.entries) == 2
    Ledger(data / "homeroom-ledger.jsonl").charge("trained", "all", cost_of(9.9, 1e-5))
    assert ask(Edge(kit_of(kits, "east"), data), fresh(request_))[0] == "cap"
