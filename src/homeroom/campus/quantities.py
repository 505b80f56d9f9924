"""What is known of common readings: how they are named, their failed-reading codes, limits and usual ranges."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from homeroom.campus.names import key, words
from homeroom.campus.schema import Number, Scale, Task
from homeroom.campus.settings import UNDECLARED, ColumnSettings, TaskSettings


@dataclass(frozen=True)
class Quantity:
    title: str
    unit: str
    names: str  # patterns for the words of a column's name, with spaces between them
    units: str
    usual: tuple[float, float]  # most readings lie here if the column is this quantity, in this unit
    failed: tuple[float, ...]
    limits: tuple[float, float]
    range: tuple[float, float]


_PLACE = "(sensor|indoor|room|classroom|air|ambient|relative|zone|raum)*"
QUANTITIES = {
    "co2": Quantity(
        "CO2",
        "ppm",
        rf"\b{_PLACE}e?co ?2(?!\d)|carbon ?dioxide|二氧化碳",
        r"ppm\b",
        (300, 10_000),
        (-999, -1, 0, 65_535),
        (0, 2000),
        (400, 2400),
    ),
    "temperature": Quantity(
        "temperature",
        "°C",
        rf"\b{_PLACE}temp(eratur[ea]?| é rature)?[cf]?\d*\b|\bzn ?t\b|celsius|fahrenheit|[温溫]度|室温",
        "",
        (10, 35),
        (-999, -327.68, -127, 85),
        (5, 40),
        (12, 36),
    ),
    "humidity": Quantity(
        "humidity",
        "%",
        rf"\b{_PLACE}(humid(ity|it)?|hum|rh)\d*\b|feucht|[湿濕]度",
        r"%|\b(pct|percent)\b",
        (10, 100),
        (-999, -1, 0, 255, 655.35),
        (5, 98),
        (15, 95),
    ),
    # No lower limit for one reading, which a loose wristband would break. A low pulse must last to count.
    "heart-rate": Quantity(
        "heart rate",
        "bpm",
        r"heart ?(rate|beat)|(?<!per )(?<!km )\bhr\b|\bpulse?(rate)?\b|\bbpm\b|beats? per min|herzfrequenz|心率|脉搏",
        r"bpm\b|次 ?分|count min|per min",
        (25, 250),
        (-1, 0, 255),
        (0, 220),
        (40, 200),
    ),
}
# Words by which a column is a setting, a statistic, or the same quantity of something else than a room or a pulse.
_OTHER = re.compile(
    r"setpoint|\b(set ?(point|pt|ting)?s?|st?pt?|soll\w*|target|threshold|limit|alarm|offset|calibration|delta|diff"
    r"|change|trend|sd|std|var|variability|norm|entropy|corr|score|absolute|outdoors?|outside|oa|supply|return|exhaust"
    r"|discharge|pulse (ox|count(?! min))|resp\w*|breath\w*)\b|设定|目标|室外"
)
_OTHER_TEMPERATURE = re.compile(
    r"\b(dew|external|water|boiler|cpu|gpu|chip|mcu|esp32|battery|internal|colou?r|skin|body|wrist|core)\b|体温|皮肤|水温"
)
_BODY = re.compile(
    r"\b(heart\w*|hrv|pulse?(?! count)|bpm|steps?|stepcount|spo ?2|oxygen|blood|glucose|insulin|sleep\w*"
    r"|calories|kcal|bmi|^weight"
    r"|^height|posture|ecg|eeg|emg|eda|gsr|ppg|skin|body|wrist|respirat\w+|breath\w*|systolic|diastolic|schritte)\b"
    r"|心率|脉搏|步数|血氧|血压|血糖|体温|皮肤|睡眠|体重|身高|卡路里"
)
_SERIALS = re.compile(r"(?i)[ _]*\(LGR[ _]S/N.*")  # HOBO's
_SCALE = re.compile(
    r"(?i)[\s_,]*[(\[]?(?:(?:°|℃|℉|(?<![a-z])deg(?:rees?)?)[\s_]?|(?<![^\W_])|(?<=temp)|(?<=temperature))"
    r"(c|f|celsius|fahrenheit)(?![^\W_])[)\]]?"
)


@lru_cache(maxsize=8192)
def _spaced(name: str) -> str:
    return " ".join(words(_SERIALS.sub("", name)))


@lru_cache(maxsize=8192)
def looks_like(name: str) -> str | None:
    """The quantity that the words of a name mention. Of several, the last: `co2_sensor_temperature` is no CO2."""
    found = [(hit.end(), one) for one, known in QUANTITIES.items() for hit in re.finditer(known.names, _spaced(name))]
    return max(found)[1] if found else None


def named_quantity(name: str) -> str | None:
    """The quantity that a column of this name is a reading of."""
    like = looks_like(name)
    return (
        None
        if _OTHER.search(_spaced(name)) or (like == "temperature" and _OTHER_TEMPERATURE.search(_spaced(name)))
        else like
    )


def is_of_a_body(name: str) -> bool:
    return bool(_BODY.search(_spaced(name))) or named_quantity(name) == "heart-rate"


def is_of_a_room(name: str) -> bool:
    return named_quantity(name) not in (None, "heart-rate")


@lru_cache(maxsize=8192)
def scale_of(name: str) -> Scale | None:
    """The scale of temperature that a name states. A lone letter counts only at its end, since F may be a floor."""
    name = _SERIALS.sub("", name).replace("℃", "°C").replace("℉", "°F")
    stated = [hit for hit in _SCALE.finditer(name) if hit.end() == len(name) or not re.fullmatch(r"[\s_,]*\w", hit[0])]
    if not stated or looks_like(name) != "temperature":
        return None
    return "°F" if stated[-1][1].lower().startswith("f") else "°C"


@lru_cache(maxsize=8192)
def stem(name: str) -> str:
    """What one reading's names share in different rooms: they may differ in a logger's serial, and in the scale."""
    name = without_serials(name).replace("℃", "°C").replace("℉", "°F")
    return key(_SCALE.sub("", name) if scale_of(name) else name)


def without_serials(name: str) -> str:
    return _SERIALS.sub("", name)


def converted(values: Any, source: Scale, target: Scale) -> np.ndarray:
    values = np.asarray(values, float)
    return np.round(values if source == target else values * 1.8 + 32 if target == "°F" else (values - 32) / 1.8, 6)


def is_usual(quantity: str, values: pl.Series, scale: Scale | None = None) -> bool | None:
    """Whether most readings lie where this quantity's do. None without any."""
    known, readings = QUANTITIES[quantity], values.to_numpy()
    readings = converted(readings, "°F", "°C") if scale == "°F" else readings
    readings = readings[np.isfinite(readings) & ~np.isin(readings, known.failed)]
    inside = (readings >= known.usual[0]) & (readings <= known.usual[1])
    return bool(2 * inside.sum() > len(readings)) if len(readings) else None


def describe(name: str, declared: ColumnSettings, columns: list[pl.Series]) -> Number:
    """A numeric feature with its declared bounds, else those of the quantity that it is.

    A name is not proof, since `heart_rate` may be standardised. So most of the campus's readings must agree, and that
    one fact is public as a part of the column's type.
    """
    given = declared.model_dump(include={"range", "limits", "failed"}, exclude_none=True)
    quantity, scale = declared.quantity or named_quantity(name), scale_of(name)
    if quantity is None or quantity == "none":
        return Number(name=name, **given)
    known, values = QUANTITIES[quantity], pl.concat(columns)
    stated = bool(declared.quantity or scale or (known.units and re.search(known.units, _spaced(name))))
    if quantity == "temperature":
        scale = scale or ("°F" if not declared.quantity and is_usual(quantity, values, "°F") else "°C")
    if not declared.quantity and is_usual(quantity, values, scale) is False:
        return Number(name=name, **given)
    defaults: dict[str, Any] = {"limits": known.limits, "failed": known.failed} | (
        {"range": known.range} if stated else {}
    )
    if scale == "°F":
        defaults = {part: tuple(converted(values, "°C", "°F").tolist()) for part, values in defaults.items()}
        defaults["failed"] += known.failed[:3]  # a code is sent as it is, or converted like a reading
    scale = scale if quantity == "temperature" else None
    return Number.model_validate({"name": name, "quantity": quantity, "scale": scale} | defaults | given)


def with_declared_limits(task: Task, declared: TaskSettings) -> Task:
    """Limits need no training, so those of the settings at hand go before those that a run has."""
    told = {key(name): one.limits for name, one in declared.columns.items()}

    def limits(number: Number) -> tuple[float, float] | None:
        if (own := told.get(key(number.name))) or number.quantity is None:
            return own
        low, high = QUANTITIES[number.quantity].limits
        return tuple(converted((low, high), "°C", "°F").tolist()) if number.scale == "°F" else (low, high)

    if declared is UNDECLARED or all(limits(number) == number.limits for number in task.numbers):
        return task
    numbers = tuple(number.model_copy(update={"limits": limits(number)}) for number in task.numbers)
    return task.model_copy(update={"numbers": numbers})


def limits_in_words(number: Number) -> str | None:
    """What a summary says of a column that has limits, or looks as if it should."""
    known = QUANTITIES.get(number.quantity or "")
    if number.limits:
        what = f" ({known.title}, {number.scale or known.unit})" if known else ""
        return f"{number.name!r}{what} alerts outside {number.limits[0]:g} to {number.limits[1]:g}"
    if number.type != "number" or not (like := looks_like(number.name)):
        return None
    why = "most readings are out of its range" if named_quantity(number.name) else "its name says that it is another"
    return (
        f"{number.name!r} looks like {QUANTITIES[like].title} but has NO limits, since {why}; `quantity` gives it them"
    )
