"""The readings in a message from Zigbee2MQTT, Tasmota, ESPHome, Home Assistant, ThingsBoard or ChirpStack."""

import json
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

MOST_BYTES = 65_536
MOST_DEPTH = 8
_TIMES = ("ts", "time", "Time", "timestamp", "last_seen")
_EARLIEST = 946_684_800  # 2000; a clock that was not set counts up from 1970
_AHEAD = 300  # seconds by which a device's clock may run fast


class Malformed(Exception):
    """A message that holds no reading. It carries no text, since any part of a message may name a pupil."""


class Reading(NamedTuple):
    fields: dict[str, Any]  # by dotted path; a bare value is under ""
    stamp: Any = None  # the time as the device spelt it
    device: Any = None


def readings_in(payload: bytes) -> list[Reading]:
    if len(payload) > MOST_BYTES:
        raise Malformed
    try:
        text = payload.decode().strip()
        found = json.loads(text) if text[0] in '{["' else text
    except (ValueError, IndexError, RecursionError):
        raise Malformed from None
    if isinstance(found, str):
        return [Reading({"": found})]
    objects = found if isinstance(found, list) else [found]
    if not objects or not all(isinstance(one, dict) for one in objects):
        raise Malformed
    return [_reading(one) for one in objects]


def _reading(found: dict[str, Any]) -> Reading:
    stamps = [found.pop(name) for name in _TIMES if name in found]
    device = None
    if isinstance(about := found.get("deviceInfo"), dict):  # ChirpStack: all but `object` is about the radio
        device, body = about.get("deviceName"), found.get("object")
    else:
        body = found["values"] if isinstance(found.get("values"), dict) else found
    if not isinstance(body, dict):
        raise Malformed
    return Reading(_flat(body, "", 1), stamps[0] if stamps else None, device)


def _flat(node: dict[str, Any], prefix: str, depth: int) -> dict[str, Any]:
    if depth > MOST_DEPTH:
        raise Malformed
    fields: dict[str, Any] = {}
    for name, value in node.items():
        if isinstance(value, dict):
            fields |= _flat(value, f"{prefix}{name}.", depth + 1)
        elif not isinstance(value, list):
            fields[prefix + name] = value
    return fields


def moment(stamp: Any, zone: ZoneInfo, now: float) -> int | None:
    """A device's time in microseconds since 1970, or None where its clock is absent, not set or ahead of `now`."""
    try:
        if isinstance(stamp, str) and not stamp.replace(".", "").isdigit():
            time = datetime.fromisoformat(stamp)
            seconds = time.replace(tzinfo=time.tzinfo or zone).timestamp()
            # In the hour that comes twice, the second pass is meant once it has begun.
            if time.tzinfo is None and seconds < (again := time.replace(tzinfo=zone, fold=1).timestamp()):
                seconds = again if again <= now + _AHEAD else seconds
        else:
            seconds = float(stamp)
            while 1e11 <= seconds < 1e20:  # milliseconds, microseconds or nanoseconds
                seconds /= 1000
    except (ValueError, TypeError, OverflowError):
        return None
    return round(seconds * 1e6) if _EARLIEST <= seconds <= now + _AHEAD else None
