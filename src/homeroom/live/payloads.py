"""The readings in a message, taken out of the envelope that its system puts round them."""

import json
from typing import Any, NamedTuple

MOST_BYTES = 65_536
MOST_DEPTH = 8
_TIMES = ("ts", "time", "Time", "timestamp", "Timestamp", "last_seen", "received_at")
_SHELLY_METHODS = ("NotifyStatus", "NotifyFullStatus", "NotifyEvent")
_SHELLY_ITSELF = ("sys", "wifi", "eth", "ble", "cloud", "mqtt", "ws", "events")
_UNDECODED = "a LoRaWAN uplink has no decoded payload. Give its device a payload formatter or codec."

FieldPath = tuple[str, ...]  # the names that lead to a field, outermost first; () for a bare value


class Malformed(Exception):
    """A message that holds no reading. Its text, if any, is fixed, since any part of a message may name a pupil."""


class Reading(NamedTuple):
    fields: dict[FieldPath, Any]
    stamp: Any = None  # the time as the device spelt it
    device: Any = None
    fahrenheit: bool = False  # the unit of its temperatures


def readings_in(payload: bytes) -> list[Reading]:
    if len(payload) > MOST_BYTES:
        raise Malformed
    try:
        text = payload.decode().strip()
        found = json.loads(text) if text[0] in '{["' else text
    except ValueError, IndexError, RecursionError:
        raise Malformed from None
    if isinstance(found, str):
        return [Reading({(): found})]
    objects = found if isinstance(found, list) else [found]
    if not objects or not all(isinstance(one, dict) and one for one in objects):
        raise Malformed
    return [_reading(one) for one in objects]


def _reading(found: dict[str, Any]) -> Reading:
    stamp = _take_stamp(found)
    device, body = _opened(found)
    # A message may have all of its numbers under one name, as Tasmota's StatusSNS does, and its time with them.
    rest = [value for name, value in body.items() if not isinstance(value, str) and name not in _TIMES]
    levels = [body, *rest] if len(rest) == 1 and isinstance(rest[0], dict) else [body]
    stamps = [one for one in (stamp, *map(_take_stamp, levels)) if one is not None]
    units = [level.pop("TempUnit", None) for level in levels]
    return Reading(_flat(body, ()), stamps[0] if stamps else None, device, "F" in units)


def _take_stamp(node: dict[str, Any]) -> Any:
    stamps = [node.pop(name) for name in _TIMES if name in node]
    return stamps[0] if stamps else None


def _opened(found: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The device that an envelope names, and the part of it that the device measured."""
    if isinstance(about := found.get("end_device_ids"), dict):  # The Things Stack
        if not isinstance(uplink := found.get("uplink_message"), dict):
            return about.get("device_id"), {}  # a join, or news of a downlink
        return about.get("device_id"), _decoded(uplink.get("decoded_payload"))
    if isinstance(about := found.get("deviceInfo"), dict):  # ChirpStack 4
        return about.get("deviceName"), _decoded(found.get("object"))
    if found.get("method") in _SHELLY_METHODS and isinstance(parts := found.get("params"), dict):
        return found.get("src"), {name: part for name, part in parts.items() if name not in _SHELLY_ITSELF}
    if isinstance(about := found.get("device"), dict) and "ieeeAddr" in about:  # Zigbee2MQTT's account of the device
        del found["device"]
    return None, found["values"] if isinstance(found.get("values"), dict) else found


def _decoded(payload: Any) -> dict[str, Any]:
    if not isinstance(payload, dict):
        raise Malformed(_UNDECODED)
    return payload


def _flat(node: dict[str, Any], path: FieldPath) -> dict[FieldPath, Any]:
    if len(path) >= MOST_DEPTH:
        raise Malformed
    if path and node.get("unit") in ("F", "°F") and not isinstance(node.get("value", {}), dict):
        return {(*path[:-1], f"{path[-1]} (°F)"): node["value"]}
    fields: dict[FieldPath, Any] = {}
    for name, value in node.items():
        if isinstance(value, dict):
            fields |= _flat(value, (*path, name))
        else:
            fields[(*path, name) if path else (name,)] = value  # the second is quicker, and the usual case
    return fields
