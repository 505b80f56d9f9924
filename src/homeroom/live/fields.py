"""What a field's name says: what to call it, whether it is a reading, and which of its values mean "invalid"."""

import re
from functools import lru_cache

from homeroom.campus.cells import DATE, MISSING, parse_number
from homeroom.campus.names import key, usual_role, words
from homeroom.live.payloads import FieldPath

FAHRENHEIT = "_(°f)"  # ends the name of a column in that unit, which the campus's reader converts
_LONGEST = 80
_LEVEL = re.compile(r"(?<!\d)\.|\.(?!\d)")  # a point that parts two names, unlike that of PM2.5
_CHANNEL = re.compile(r"\w+:[1-9]\d*")  # a Shelly's further probes and relays, which report one at a time
_UNSAFE = re.compile(r"[^\w.%°()/-]+")  # what could part cells, or start a formula
# Names that would make a label, a long table, or a header that passes for data.
_RESERVED = {"label", "value", "值", "数值", "true", "false", *MISSING}

# These are for a name's words with spaces between them.
_TEMPERATURE = re.compile(r"\b(temp(erature)?\d*|dew ?point|heat ?index)\b|温度|^t c$")
_CHIP = re.compile(r"\b(esp ?(32|8266)\w*|cpu|gpu|mcu|soc|chip|pcb|device)( \w\d)? temp|^(switch|cover|light) \d+ temp")
_METADATA = re.compile(
    r"\b(version|firmware|fw|calibration|precision|sensitivity|threshold|uptime|heap)\b"
    r"|\b(ts|timestamp|ver|rev|revision|sn|serial( number)?|model|endpoint|f ?cnt|f ?port|seq|boot count)$"
    r"|\b(temp|temperature|humidity|illuminance|pressure|co2) (offset|correction|compensation|units?)$"
    r"|\b(report|reporting|measurement|sampling|poll) (interval|period)$|\bperiodic report$|\boccupancy timeout$"
)
_ABOUT_THE_DEVICE = {"update", "config", "settings", "options", "calibration", "firmware", "version", "versions"}

# An attribute that has no value is sent as 0x8000 if it is signed, else with every bit set, and is then scaled like
# any other. Only the negative markers are impossible for every quantity: 655.35 is a fair reading of CO2.
_NEVER = frozenset({-327.68, -3276.8, -32_768})
_ALL_SET = frozenset({327.67, 327.68, 655.35, 655.3, 655.4, 3276.7, 6553.5, 32_767, 32_768, 65_535})
_MARKERS = [
    (_TEMPERATURE, _ALL_SET | {-327.67, -327.7, -328, -100, -557.8, -557.82}),  # rounded; Aqara's; in Fahrenheit
    (re.compile(r"\b(humidity|hum|rh|moisture)\d*\b|湿度"), _ALL_SET | {255}),
    (re.compile(r"\b(e?co2|carbon ?dioxide|pm ?\d*|t?voc|formaldehyde?|hcho|illuminance|lux)\b"), {65_535}),
    (re.compile(r"\bpressure\b"), {3276.7, 6553.5, 32_767, 65_535}),
    (re.compile(r"^battery$"), {127.5, 255}),
]


def short_name(path: FieldPath) -> str:
    """A field's last name, or the one before where the last is only `value`."""
    levels = _LEVEL.split(key(path[-1]))
    return short_name(path[:-1]) if levels == ["value"] and len(path) > 1 else levels[-1]


@lru_cache(maxsize=4096)
def whole_name(path: FieldPath) -> str:
    return key(".".join(path))


def usual_name(path: FieldPath) -> str:
    """What a field is called unless the run or the settings know it by another name."""
    channel = key(path[0]) if len(path) > 1 and _CHANNEL.fullmatch(path[0]) else None
    if path[-1] == "tC":
        return channel or "temperature"
    return whole_name(path) if channel else short_name(path)


def as_column(name: str) -> str | None:
    """This name as the campus's reader takes it for a column of readings, if it can be spelt so."""
    name = re.sub(r"^[\W_]+", "", _UNSAFE.sub("_", name.replace("[", "(").replace("]", ")")))
    if name in _RESERVED or len(name) > _LONGEST or parse_number(name, ".") is not None or DATE.match(name):
        return None
    return None if usual_role(name)[0] else name


def is_temperature(name: str) -> bool:
    return bool(_TEMPERATURE.search(_spaced(name)))


def is_chip_temperature(path: FieldPath) -> bool:
    """Shelly's relays give their own as `temperature.tC`, and its probes theirs as `temperature:0.tC`."""
    return path[-2:] in (("temperature", "tC"), ("temperature", "tF")) or bool(_CHIP.search(_spaced(*path[-2:])))


def is_metadata(path: FieldPath) -> bool:
    """Whether a field is an id, a time, a version or a setting."""
    name = short_name(path)
    return bool(
        usual_role(name)[0]
        or usual_role(path[-1])[0]
        or _METADATA.search(_spaced(path[-1] if key(path[-1]) == name else name))
        or not _ABOUT_THE_DEVICE.isdisjoint(map(key, path[:-1]))
    )


def invalid_markers(*names: str) -> frozenset[float]:
    """The values that stand for "no reading" in a field that goes by these names."""
    spaced = [_spaced(name) for name in names]
    return _NEVER.union(*(values for pattern, values in _MARKERS if any(map(pattern.search, spaced))))


def _spaced(*names: str) -> str:
    return " ".join(word for name in names for word in words(name))
