"""Checks of what a machine talks to: its broker, those whom it alerts, and the rest of its district."""

import socket
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from homeroom.campus.names import listing
from homeroom.deploy.flare import require_flare
from homeroom.deploy.kit import COORDINATOR
from homeroom.episodes.episode import digest
from homeroom.episodes.store import FOLDER
from homeroom.errors import HomeroomError
from homeroom.live.broker import Broker, Subscription
from homeroom.live.destinations import destinations
from homeroom.live.links import CONSOLE
from homeroom.live.outbox import Owed
from homeroom.live.topics import Topics
from homeroom.operations.district import concerns, detail, survey, with_concerns
from homeroom.operations.doctor.finding import UNSETTLED, Finding, Subject, broken, ok, warning
from homeroom.reporting.listing import Wording
from homeroom.reporting.words import Words

_PATIENCE = 15.0  # seconds for the broker to grant a subscription
_AWAY = 120.0  # seconds without a sign, after which a room is not being watched
_LATE = 900.0  # seconds for which an alert may wait


def broker(subject: Subject) -> Iterator[Finding]:
    if not subject.settings:
        yield UNSETTLED
        return
    topics = subject.settings.live.topics
    if not subject.mqtt:
        yield Finding("unchecked", "It is not known.", "Name it with --mqtt.") if topics else ok("None is in use.")
        return
    found = Broker.at(subject.mqtt)
    if why := _unreachable(found.host, found.port):
        yield broken(f"{found.host}:{found.port} cannot be reached: {why}.", "Start the broker, or correct --mqtt.")
        return
    rooms = [room.name for room in subject.watched or subject.campus.glob("[!.]*/")] or ["room"]
    filters = sorted({one for room in rooms for one in Topics(topics, room).filters}) or ["homeroom/doctor"]
    granted, end = list[bool](), time.monotonic() + _PATIENCE
    # Without a name it has no lasting session, and so takes no message from the room's.
    with closing(Subscription(found, "", filters, [], lambda: granted.append(True))) as subscription:
        while not granted and time.monotonic() < end:
            subscription.receive()
    if not granted:
        yield broken(f"{found.host}:{found.port} does not answer in MQTT.", "Check the port in --mqtt.")
        return
    yield ok(f"{found.host}:{found.port} lets this user subscribe to the topics.")
    signs = {room.name: room / FOLDER / "listening" for room in subject.watched}
    if away := [
        name for name, path in signs.items() if not path.exists() or time.time() - path.stat().st_mtime > _AWAY
    ]:
        yield broken(f"Nothing is listening for {listing(away)}, so there are no alerts.", "Start the service.")


def recipients(subject: Subject) -> Iterator[Finding]:
    if not subject.settings:
        yield UNSETTLED
        return
    people = [one for one in destinations(None, None, subject.settings) if one.tell]
    if not people:
        mend = "Put Apprise URLs in HOMEROOM_NOTIFY, for the service and for this command."
        is_live = subject.watched or subject.mqtt or subject.kits
        say = broken if subject.test_alert else warning
        yield say("Nobody is sent alerts.", mend) if is_live or subject.test_alert else ok("None is in use.")
    words = Words(subject.settings.episodes.language)
    folders = [*(room / FOLDER for room in subject.watched), subject.campus / CONSOLE / "district" / FOLDER]
    for one in people:
        waited = [0.0]
        for folder in folders:
            with suppress(OSError, ValueError):
                owed = Owed.model_validate_json((folder / f"{digest(one.address + one.recipient)}.owed").read_bytes())
                waited += [time.time() - since for since in owed.events.values()]
        if max(waited) > _LATE:
            yield broken(
                f"Alerts have waited for {one.name} for {Words('en').span(max(waited))}.", "Check its address."
            )
        if not subject.test_alert:
            yield ok(f"{one.name} is an address that Apprise knows. --test-alert tries it.")
        elif one.tell and one.tell(words.plain("doctor.title"), words.plain("doctor.text", host=socket.gethostname())):
            yield ok(f"{one.name} took a test alert.")
        else:
            yield broken(f"{one.name} did not take a test alert.", "Check its address and password, and the network.")


def district(subject: Subject) -> Iterator[Finding]:
    if subject.kits:
        require_flare()
    if edge := subject.kits.get("edge"):
        host, port = edge.card.charter.host, edge.card.charter.port
        if why := _unreachable(host, port):
            mend = "Start it, or check the name and the firewall. Alerts do not need it."
            yield warning(f"The coordinator at {host}:{port} cannot be reached: {why}.", mend)
        else:
            yield ok(f"The coordinator at {host}:{port} takes connections.")
    if (kit := subject.kits.get(COORDINATOR)) and subject.settings:
        found, words = survey(kit, subject.settings, subject.now), Wording(with_concerns(subject.settings), Words("en"))
        if not (found.status and found.status.running):
            raise HomeroomError("The coordinator is not running. Start the service, and read its log if it stops.")
        connected = sum(one.status.connected for one in found.edges)
        text = f"{connected} of {len(found.edges)} edges are connected."
        yield ok(text) if connected == len(found.edges) else warning(text, "`homeroom status` names the others.")
        if found.status.problem:
            yield warning(found.status.problem)
        for server in found.edges:
            for name in (name for name in server.concerns if concerns()[name].severity != "note"):
                fact = detail(name, server, subject.settings, words.say)
                yield warning(f"{server.name}: {words.name(name)}: {fact}.", words.action(name))


def _unreachable(host: str, port: int) -> str | None:
    try:
        socket.create_connection((host, port), 5).close()
    except OSError as error:
        return error.strerror or "it does not answer"
    return None
