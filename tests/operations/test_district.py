"""What edges report, what the coordinator makes of it, and a new term. Links are in memory."""

import json
import shutil
import threading
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from deploy.district import MARKER, ROOMS, MemoryLink, deployed, kit_of, serving, wait_for

from homeroom import HomeroomError
from homeroom.campus.settings import Settings, parse_settings
from homeroom.deploy import new_term
from homeroom.deploy.coordinator import Coordinator
from homeroom.deploy.edge import Edge
from homeroom.deploy.kit import COORDINATOR, write_json
from homeroom.deploy.liveness import Liveness
from homeroom.deploy.messages import Post
from homeroom.deploy.provision import provision
from homeroom.deploy.report import Report, Sensors, Spent, machine_report
from homeroom.deploy.status import ORDER, STATUS, Order, RoomStatus, Status, read_status
from homeroom.episodes.store import FOLDER
from homeroom.live.broker import Message
from homeroom.live.metrics import Metrics
from homeroom.live.room import Room
from homeroom.operations.district import survey
from homeroom.operations.reporter import Reporter
from homeroom.operations.sentry import Sentry
from homeroom.privacy.ledger import Ledger
from homeroom.runs import archive
from homeroom.runs.manifest import read_manifest

pytestmark = deployed
NOW = datetime.now(UTC)
TOPICS = '[live.topics]\n"air/{device}" = { task = "air" }\n"band/{person}" = { task = "band" }\n'


def well(kits, **changes):
    facts = {"free_gb": 50, "free_percent": 50, "trained": NOW, "spent": Spent(cost=1, epsilon=4)} | changes
    return machine_report(kits, NOW + timedelta(300)).model_copy(update=facts)


def publish(kits, rooms, running=True):
    """As a coordinator that has run for a day would."""
    rooms = {room: RoomStatus(connected=True, heard=datetime.now(UTC), report=well(kits)) for room in ROOMS} | rooms
    times = {"time": datetime.now(UTC), "expires": NOW, "started": NOW - timedelta(1)}
    write_json(kits / COORDINATOR / STATUS, Status(running=running, stage="Finished", rooms=rooms, **times))


def watched(folder, topics, pupils):
    """Two hours of stale air from one sensor, another that has died, and the pulses of so many pupils."""
    (folder / "east" / FOLDER).mkdir(parents=True)
    (folder / "homeroom.toml").write_text(topics)
    room, now = Room(folder / "run", folder, "east", Metrics()), NOW.timestamp()
    for step in range(-16, 1):
        readings = {
            "air/a": {"co2": 1600 + step if step > -8 else 600 + step},
            "air/b": {"co2": 500} if step < -14 else None,
        }
        readings |= {f"band/{MARKER}{pupil}": {"heart_rate": 250} for pupil in range(pupils)}
        messages = (
            Message(topic, json.dumps({"ts": now + 900 * step} | one).encode())
            for topic, one in readings.items()
            if one
        )
        room.take(list(messages), now + 900 * step)
        room.tick(now + 900 * step)
    return folder


def test_a_report_is_the_same_whatever_the_pupils_do(kits, tmp_path):
    provision(kits, rank=["air"])
    folders = (watched(tmp_path / str(pupils), TOPICS, pupils) for pupils in (0, 3))
    first, second = (Reporter(kit_of(kits, "east"), one, one / "run").report() for one in folders)
    assert first.sensors.model_dump(exclude={"latest"}) == {
        "hours": 4.25,
        "above_1000": 2,
        "above_1500": 2,
        "known": 2,
        "faulty": 1,
    }
    machine = {"clock", "free_gb", "free_percent"}
    assert first.model_dump(exclude=machine) == second.model_dump(exclude=machine)
    assert MARKER.encode() not in archive.to_bytes(second)


def test_figures_travel_only_for_a_named_task_that_the_room_too_finds_impersonal(kits, tmp_path):
    plain, worn = (watched(tmp_path / name, TOPICS.replace("device", name), 0) for name in ("device", "person"))
    assert Reporter(kit_of(kits, "east"), plain, plain / "run").report().sensors is None
    for task, message in (("tablet", "nothing about a pupil"), ("airs", "not a task")):
        with pytest.raises(HomeroomError, match=message):
            provision(kits, rank=[task])
    provision(kits, rank=["air"])
    nothing = Sensors(hours=0, above_1000=0, above_1500=0, known=0, faulty=0, latest=None)
    assert Reporter(kit_of(kits, "east"), worn, worn / "run").report().sensors == nothing
    assert provision(kits).reporting.ranked == ("air",) and provision(kits, status=False).reporting is None
    links = {}
    centre = MemoryLink(COORDINATOR, links)
    with Reporter(kit_of(kits, "east"), plain, plain / "run").reporting(MemoryLink("east", links)):
        assert centre.receive(0.2) is None


def test_what_was_heard_outlasts_a_restart_so_a_ledger_that_went_down_is_noticed(kits):
    links = {}
    centre, edge = MemoryLink(COORDINATOR, links), Post(kit_of(kits, "east"), MemoryLink("east", links))
    for spent, expected in (
        (Spent(cost=2, epsilon=6), ()),
        (Spent(cost=1, epsilon=4), ("ledger",)),
        (Spent(cost=2, epsilon=0), ()),
    ):
        liveness = Liveness(kit_of(kits, COORDINATOR), centre, lambda _: None)
        edge.send(COORDINATOR, archive.to_bytes(well(kits, spent=spent)))
        assert liveness.listen(0) is None and not liveness.sessions()  # a report is no offer to train
        found = {one.name: one for one in survey(kit_of(kits, COORDINATOR), Settings(), NOW).edges}
        assert found["east"].status.connected and (found["east"].concerns, found["north"].concerns) == (
            expected,
            ("absent",),
        )


def test_a_link_to_a_console_is_a_web_address(kits):
    for address in ("javascript:alert(1)", 'https://a"onclick="b'):
        with pytest.raises(ValueError, match="console"):
            Report.model_validate(dict(well(kits)) | {"console": address})


def test_each_concern_has_its_sign_and_a_room_without_figures_ranks_first(kits):
    provision(kits, rank=["air"])

    def found(**changes):
        publish(
            kits,
            {"north": RoomStatus(connected=True, heard=NOW, skew=changes.pop("skew", 0), report=well(kits, **changes))},
        )
        return survey(kit_of(kits, COORDINATOR), Settings(), NOW).edges[0]

    assert found().concerns == ()
    for concern, changes in {
        "feed": {"is_listening": False},
        "disk": {"free_gb": 5, "free_percent": 9},
        "certificate": {"expires": NOW + timedelta(29)},
        "upkeep": {"is_kept_up": False},
        "clock": {"skew": -200},
        "version": {"version": "0.0.1"},
        "unready": {"spent": None},
        "untrained": {"trained": None},
    }.items():
        assert ((first := found(**changes)).name, first.concerns) == ("north", (concern,))

    def room(hours, latest):
        sensors = Sensors(hours=99, above_1000=9, above_1500=hours, known=1, faulty=0, latest=latest)
        return RoomStatus(connected=True, heard=NOW, report=well(kits, sensors=sensors))

    publish(kits, dict(zip(ROOMS, (room(1, NOW), room(0, NOW - timedelta(5)), room(2, NOW)), strict=True)))
    ranking = survey(kit_of(kits, COORDINATOR), Settings(), NOW).ranking
    assert [(rank.room, rank.is_current) for rank in ranking] == [(ROOMS[1], False), (ROOMS[2], True), (ROOMS[0], True)]


def test_a_silent_edge_raises_one_alert_which_ends_only_when_it_is_heard(kits, tmp_path, webhook, monkeypatch):
    monkeypatch.setenv("HOMEROOM_NOTIFY_IT", f"json://127.0.0.1:{webhook.server_port}")
    route = {"to": "it", "tasks": ["server"], "rooms": ["north"], "digest": False}
    settings, gone = (
        parse_settings({"episodes": {"routes": [route]}}, ""),
        RoomStatus(connected=False, heard=NOW, report=well(kits)),
    )

    def look(minutes, rooms, **options):
        publish(kits, rooms, **options)
        with closing(Sentry(kit_of(kits, COORDINATOR), tmp_path)) as sentry:  # as after a restart
            events = sentry.look(settings, NOW + timedelta(minutes=minutes))
            wait_for(lambda: sum(one.episode.room == "north" for one in events) + told == len(webhook.accepted))
        return [(event, one.room, one.problem) for event, one in events if one.problem != "disk"]

    told = 0
    assert look(9, {"north": gone}) == []
    others = {room: RoomStatus(connected=True, heard=NOW + timedelta(1), report=well(kits)) for room in ROOMS}
    assert look(11, others | {"north": gone, "east": gone}) == [("start", "east", "edge"), ("start", "north", "edge")]
    told = 1
    assert look(12, others | {"north": gone, "east": gone}) == []
    assert look(60, others, running=False) == [("start", COORDINATOR, "coordinator")]
    assert {room for event, room, _ in look(61, others) if event == "end"} == {"east", "north", COORDINATOR}
    assert [one["title"] for one in webhook.accepted] == [
        "north, server: Server not reporting (today)",
        "north, server: Server not reporting, now over",
    ]


class Stopped(Exception):
    pass


@contextmanager
def staying(kit, link):
    """As `coordinator --wait`."""
    stop, receive = threading.Event(), link.receive

    def unless_stopped(timeout):
        if stop.is_set():
            raise Stopped
        return receive(timeout)

    def stay():
        with suppress(Stopped):
            lead = partial(Coordinator, kit, deadline=60, say=lambda _: None)
            new_term.stay(kit, link, None, lead, kit.folder / "run", lambda *_: None, lambda _: None)

    link.receive = unless_stopped
    (thread := threading.Thread(target=stay)).start()
    try:
        wait_for(lambda: (kit.folder / STATUS).exists() and read_status(kit.folder).running)
        yield
    finally:
        stop.set()
        thread.join()
        link.receive = receive


def test_a_term_begins_only_when_ordered_and_is_never_trained_twice(kits, campus, tmp_path, command):
    data, centre, links = shutil.copytree(campus, tmp_path / "data"), kit_of(kits, COORDINATOR), {}
    links = {name: MemoryLink(name, links) for name in (COORDINATOR, *ROOMS)}
    edges = {room: Edge(kit_of(kits, room), data, ledger=kits / room / "ledger", say=lambda _: None) for room in ROOMS}
    term = partial(command, "new-term", centre.folder, "--rounds", 1)
    assert "not running" in term()[1]
    with serving(edges, links):
        with staying(centre, links[COORDINATOR]):
            wait_for(lambda: read_status(centre.folder).stage == "No run yet")
            status, said = term("--epsilon", 9)
            assert status == 1 and "above the room's own" in said and not (kits / "east/ledger").exists()
            assert "--overwrite" in term()[1]
            status, said = term("--overwrite")
            assert status == 0 and "Every room has its new model" in said
        run, entries = read_manifest(centre.folder / "run").id, Ledger(kits / "east/ledger").entries
        assert {read_manifest(kits / room / "run").id for room in ROOMS} == {entry.run for entry in entries} == {run}
        write_json(centre.folder / ORDER, Order(run=run, rounds=1))  # as a crash could have left it
        with staying(centre, links[COORDINATOR]):
            wait_for(lambda: not (centre.folder / ORDER).exists() and read_status(centre.folder).is_settled)
        assert Ledger(kits / "east/ledger").entries == entries
