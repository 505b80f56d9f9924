"""What is known of common readings: their failed-reading codes, absolute limits and usual ranges."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from homeroom.campus.names import words
from homeroom.campus.schema import Number
from homeroom.campus.settings import ColumnSettings


@dataclass(frozen=True)
class Quantity:
    names: str  # patterns for the words of a column's name, written together
    unit: str
    usual: tuple[float, float]  # most readings lie here if the column is this quantity, in this unit
    failed: tuple[float, ...]
    limits: tuple[float, float]
    range: tuple[float, float]


QUANTITIES = {
    "co2": Quantity("co2|carbondioxide|二氧化碳", "ppm", (300, 10_000), (-999, -1, 0, 65_535), (0, 2000), (400, 2400)),
    "temperature": Quantity(
        "temp|temperature|温度|室温", "c|degc|celsius", (10, 35), (-999, -127, 85), (5, 40), (12, 36)
    ),
    "humidity": Quantity("humidity|rh|湿度", "%|pct|percent|%rh", (10, 100), (-999, -1, 0, 255), (5, 98), (15, 95)),
    # No lower limit: a loose wristband reports pulses far below a real one.
    "heart-rate": Quantity("heartrate|hr|pulse|心率|脉搏", "bpm|次分", (40, 200), (-1, 0, 255), (0, 220), (40, 200)),
}
_PLACE = "(?:sensor|indoor|room|classroom|air|ambient|relative|室内|教室|相对)*"


def describe(name: str, declared: ColumnSettings, columns: list[pl.Series]) -> Number:
    """A numeric feature with its declared bounds, else those of the quantity that it is.

    A name is not proof: `heart_rate` may be standardised, and `temperature` in Fahrenheit. So most of the campus's
    readings must agree, and that one fact is public as a part of the column's type.
    """
    quantity, unit_known = QUANTITIES.get(declared.quantity or ""), True
    spelt = "".join(words(name))
    for known in QUANTITIES.values() if declared.quantity is None else ():
        if match := re.fullmatch(f"{_PLACE}(?:{known.names})(?:level|concentration|浓度)?({known.unit})?", spelt):
            readings = pl.concat(columns).to_numpy()
            readings = readings[np.isfinite(readings) & ~np.isin(readings, known.failed)]
            if ((readings >= known.usual[0]) & (readings <= known.usual[1])).sum() * 2 > len(readings):
                quantity, unit_known = known, bool(match[1])
    given = declared.model_dump(include={"range", "limits", "failed"}, exclude_none=True)
    if quantity is None:
        return Number(name=name, **given)
    defaults = {"range": quantity.range if unit_known else None, "limits": quantity.limits, "failed": quantity.failed}
    return Number.model_validate({"name": name} | defaults | given)
