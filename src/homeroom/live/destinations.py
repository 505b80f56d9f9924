"""Where episodes go: the broker, and the Apprise addresses of each route."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from apprise import Apprise, NotifyFormat, NotifyType

from homeroom.campus.names import key
from homeroom.campus.settings import Route, Settings
from homeroom.errors import HomeroomError
from homeroom.live import links
from homeroom.live.broker import Broker
from homeroom.reporting.listing import Wording
from homeroom.runs import migrations

_VARIABLE = "HOMEROOM_NOTIFY"
_EVERYTHING = Route(to="all", digest=False)


@dataclass(frozen=True)
class Destination:
    name: str  # for logs and metrics, since an address holds secrets
    address: str
    recipient: str  # among several of one address
    send: Callable[[str], bool]  # a line of the journal
    tell: Callable[[str, str], bool] | None = None  # a title and a text; a person reads these
    routes: tuple[Route, ...] = (_EVERYTHING,)

    def takes(self, fields: Mapping[str, Any], *, at_once: bool = False) -> bool:
        return any(
            _fits(route, fields) and not (at_once and route.digest and fields["severity"] != "urgent")
            for route in self.routes
        )

    def wants(self, event: Mapping[str, Any]) -> bool:
        """People are told of a standing problem when it begins or gets worse, and otherwise in the digest.

        An episode that another has replaced is not over.
        """
        if self.tell and event["event"] == "end" and event["replaced"]:
            return False
        return not self.tell or (self.takes(event, at_once=True) and (event["count"] == 1 or event["event"] == "worse"))


def recipients() -> list[str]:
    """Whom a route can lead to: each name for which this process has addresses."""
    prefix = f"{_VARIABLE}_"
    return sorted(
        name.removeprefix(prefix) for name, urls in os.environ.items() if name.startswith(prefix) and urls.strip()
    )


def is_anyone_told() -> bool:
    return bool(os.environ.get(_VARIABLE, "").strip() or recipients())


def read_event(line: str) -> dict[str, Any]:
    return migrations.event(json.loads(line))


def destinations(
    broker: Broker | None, room: str | None, settings: Settings, campus: Path | None = None
) -> list[Destination]:
    """Notifications link to the console of the `campus`, if it has one. Without a `room`, every route counts."""
    for library in ("apprise", "urllib3"):  # they log addresses and replies
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    routes: dict[str, list[Route]] = {_VARIABLE: [_EVERYTHING]}
    for route in settings.episodes.routes:
        if room is None or not route.rooms or key(room) in map(key, route.rooms):
            routes.setdefault(f"{_VARIABLE}_{route.to}", []).append(route)
            if not os.environ.get(f"{_VARIABLE}_{route.to}", "").strip():
                raise HomeroomError(f"A route leads to {route.to}. Put its Apprise URLs in {_VARIABLE}_{route.to}.")
    found = {}
    if broker:
        found["mqtt", ""] = Destination("mqtt", "mqtt", "", partial(broker.publish, f"homeroom/{room}/episodes"))
    for variable, own in routes.items():
        for place, url in enumerate(os.environ.get(variable, "").split(), 1):
            if not (services := Apprise()).add(url):
                raise HomeroomError(f"Address {place} in {variable} is not one that Apprise knows. Correct it.")
            name = f"{variable.removeprefix('HOMEROOM_').lower().replace('_', '-')}-{place}"
            for recipient, service in _singly(services):
                messenger, earlier = _Messenger(service, Wording(settings), campus), found.get((url, recipient))
                both = (*(earlier.routes if earlier else ()), *own)
                found[url, recipient] = Destination(name, url, recipient, messenger.send, messenger.tell, both)
    return list(found.values())


def _singly(services: Apprise) -> Iterator[tuple[str, Apprise]]:
    """Apprise calls a message failed if one recipient refuses it, so each gets a service of their own."""
    for service in services:
        targets = getattr(service, "targets", None)
        if not isinstance(targets, list) or len(targets) < 2:
            yield "", Apprise(service)
            continue
        for target in targets:
            single = copy(service)
            single.targets = [target]  # type: ignore[attr-defined]
            yield str(target), Apprise(single)


def _fits(route: Route, fields: Mapping[str, Any]) -> bool:
    lists = {"task": route.tasks, "kind": route.kinds, "problem": route.problems, "severity": route.severities}
    lists["room"] = route.rooms
    return all(not listed or key(fields[name]) in map(key, listed) for name, listed in lists.items())


@dataclass(frozen=True)
class _Messenger:
    service: Apprise
    words: Wording
    campus: Path | None

    def send(self, line: str) -> bool:
        event, say = read_event(line), self.words.say
        fields = event | {
            "name": self.words.name(event["problem"]),
            "action": self.words.action(event["problem"]),
            "severity": say.plain(f"episode.{event['severity']}").lower(),
            "reason": event["reason"] if say.lang == "en" else say.retold(event["reason"]),
            **{edge: datetime.fromisoformat(event[edge]) for edge in ("start", "end") if event[edge]},
        }
        text = say.plain("episode.closed" if event["end"] else "episode.open", **fields)
        text = f"{text}\n{links.link(self.campus, event['id'])}".rstrip() if self.campus else text
        kind = NotifyType.SUCCESS if event["end"] else NotifyType.WARNING
        return self.tell(say.plain(f"episode.{event['event']}", **fields), text, kind)

    def tell(self, title: str, text: str, kind: NotifyType = NotifyType.INFO) -> bool:
        return bool(self.service.notify(text, title, kind, body_format=NotifyFormat.TEXT))
