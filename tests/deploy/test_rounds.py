"""Deadlines, quorums and redone rounds, over links in memory."""

import threading

import pytest
from deploy.district import ROOMS, MemoryLink, Noise, deployed, kit_of, serving

from homeroom.deploy.coordinator import Coordinator
from homeroom.deploy.edge import Edge
from homeroom.deploy.kit import COORDINATOR
from homeroom.deploy.messages import Reply
from homeroom.deploy.status import read_status
from homeroom.errors import HomeroomError
from homeroom.federation.progress import Progress
from homeroom.runs import archive
from homeroom.runs.run import Run

pytestmark = deployed


class Enough(Exception):
    pass


def until(step):
    def observe(stage, done, steps):
        if done == step:
            raise Enough

    return observe


@pytest.fixture
def links():
    sites = {}
    return {name: MemoryLink(name, sites) for name in (COORDINATOR, *ROOMS)}


@pytest.fixture
def edges(kits, campus):
    silent = Noise(lambda _: 0)
    return {room: Edge(kit_of(kits, room), campus, ledger=kits / room / "ledger", generator=silent) for room in ROOMS}


def checkpoint(kits):
    return archive.load(kits / COORDINATOR / "run.unfinished" / "checkpoint.safetensors", Progress, "")


def test_a_late_reply_counts_in_no_round(kits, edges, links):
    """One room's words arrive just before those of the redone round. Counted there, they would garble its sum."""
    late, redone, said = threading.Event(), threading.Event(), []

    def delayed(link, hold):
        send = link.send

        def sending(to, content):
            has_words = archive.from_bytes(content[32:], Reply).words is not None
            if has_words and hold:
                redone.wait(60)
            elif has_words and redone.is_set():
                late.wait(60)
            send(to, content)
            if has_words and hold:
                late.set()

        link.send = sending

    for room in ROOMS:
        delayed(links[room], room == "east")
    coordinator = Coordinator(
        kit_of(kits, COORDINATOR), deadline=5, say=lambda text: (said.append(text), "Redoing" in text and redone.set())
    )
    with serving(edges, links), pytest.raises(Enough):
        coordinator.serve(links[COORDINATOR], observe=until(1))
    assert "Redoing a step without east." in said
    assert checkpoint(kits).public.models["air"].encoder.bins.count == pytest.approx(500, rel=3e-3)
    assert [len(edge.ledger.entries) for edge in edges.values()] == [1, 2, 2]


def test_below_the_quorum_the_run_stops_names_the_missing_and_can_go_on(kits, edges, links):
    kit = kit_of(kits, COORDINATOR)
    with serving({"east": edges.pop("east")}, links):
        with serving(edges, links), pytest.raises(Enough):
            Coordinator(kit).serve(links[COORDINATOR], observe=until(2))
        while links[COORDINATOR].receive(0):
            pass
        with pytest.raises(HomeroomError, match=r"quorum is 2. Missing: .*north \(not connected\); 教室3 \(not conn"):
            Coordinator(kit, deadline=1.5).serve(links[COORDINATOR])
        with pytest.raises(HomeroomError, match="began with other options"):
            Coordinator(kit, epsilon=1)
        assert not read_status(kit.folder).running
        with serving(edges, links), pytest.raises(Enough):
            Coordinator(kit).serve(links[COORDINATOR], observe=until(3))
    assert checkpoint(kits).public.models["air"].encoder.bins.count == pytest.approx(750, rel=3e-3)
    assert len(edges["north"].ledger.entries) == 3


def test_a_room_that_missed_the_run_gets_the_model_for_nothing(kits, edges, links):
    kit, late = kit_of(kits, COORDINATOR), {"教室3": edges.pop("教室3")}
    coordinator = Coordinator(kit, rounds=1, epsilon=0.1, deadline=4)  # the noise drowns both tasks, which is quick
    with serving(edges, links):
        run = coordinator.serve(links[COORDINATOR])
        while links["教室3"].receive(0):
            pass
        with serving(late, links):
            Coordinator(kit).serve(links[COORDINATOR])
    own = Run(kits / "教室3" / "run")
    assert (own.manifest.id, own.places) == (run.manifest.id, [("教室3", "air")])
    assert own.cell("教室3", "air").model
    assert not late["教室3"].ledger.entries


def test_a_run_that_the_rooms_refuse_stops_at_once_and_says_why(kits, edges, links):
    with serving(edges, links), pytest.raises(HomeroomError, match="above the room's yearly cap"):
        Coordinator(kit_of(kits, COORDINATOR), epsilon=20, deadline=3600).serve(links[COORDINATOR])
    assert not any(edge.ledger.entries for edge in edges.values())


def test_an_edge_of_another_release_is_asked_for_nothing(kits, edges, links, monkeypatch):
    """It would divide the budget otherwise, and so add the wrong share of the noise."""
    monkeypatch.setattr("homeroom.deploy.liveness.FORMAT", -1)
    with serving(edges, links), pytest.raises(HomeroomError, match="upgrade the older"):
        Coordinator(kit_of(kits, COORDINATOR), deadline=3600).serve(links[COORDINATOR])
    assert not any(edge.ledger.entries for edge in edges.values())


def test_an_edge_of_another_release_is_not_handed_the_model(kits, edges, links, monkeypatch):
    kit, late, said = kit_of(kits, COORDINATOR), {"教室3": edges.pop("教室3")}, []
    with serving(edges, links):
        Coordinator(kit, rounds=1, epsilon=0.1, deadline=4).serve(links[COORDINATOR])
    while links["教室3"].receive(0):
        pass
    monkeypatch.setattr("homeroom.deploy.liveness.FORMAT", -1)
    with serving(late, links):
        Coordinator(kit, deadline=2, say=said.append).serve(links[COORDINATOR])
    assert any(line.startswith("教室3: ") and "upgrade the older" in line for line in said)
    assert not (kits / "教室3" / "run").exists()
