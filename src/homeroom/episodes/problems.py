"""Plain names and next steps, by quantity and direction."""

import tomllib
from functools import cache, lru_cache
from pathlib import Path

from homeroom.campus.names import words
from homeroom.campus.quantities import QUANTITIES, converted
from homeroom.campus.schema import Number
from homeroom.campus.settings import EpisodeSettings, Problem, Severity


@cache
def _built_in() -> dict[str, Problem]:
    listed = tomllib.loads(Path(__file__).with_name("problems.toml").read_text(encoding="utf-8"))
    return {name: Problem.model_validate(one) for name, one in listed.items()}


@lru_cache(maxsize=8192)
def is_among(number: Number, names: tuple[str, ...]) -> bool:
    """Whether one of `names` is the column's quantity, or a run of the words of its name.

    The name of a quantity is no mere word: `skin_temperature` is not a room's.
    """
    spaced = f" {' '.join(words(number.name))} "
    return number.quantity in names or any(
        f" {' '.join(words(name))} " in spaced for name in names if name not in QUANTITIES or name == number.name
    )


class Problems:
    def __init__(self, settings: EpisodeSettings) -> None:
        built_in = _built_in()
        own = {
            name: built_in[name].model_copy(update={field: getattr(one, field) for field in one.model_fields_set})
            if name in built_in
            else one
            for name, one in settings.problems.items()
        }
        self._all = own | {name: one for name, one in built_in.items() if name not in own}
        self._found: dict[tuple[str, int], str | None] = {}

    def __getitem__(self, name: str) -> Problem:
        """A stored episode may have a problem that the settings have since lost."""
        return self._all.get(name) or self._all["unusual"]

    @property
    def sent(self) -> list[str]:
        """Those that can be more than a note."""
        return [name for name, one in self._all.items() if one.severity != "note"]

    def order(self, name: str) -> int:
        return list(self._all).index(name)

    def of(self, number: Number, direction: int) -> str | None:
        """The problem that a column shows when it is high (1) or low (-1)."""
        if (number.name, direction) not in self._found:
            way = "high" if direction > 0 else "low"
            fitting = (
                n for n, one in self._all.items() if one.direction in (None, way) and is_among(number, one.columns)
            )
            self._found[number.name, direction] = next(fitting, None)
        return self._found[number.name, direction]

    def severity(self, name: str, number: Number, value: float) -> Severity:
        """Of a reading that is clearly odd."""
        problem = self[name]
        if number.scale == "°F":
            value = float(converted(value, "°F", "°C"))
        return "note" if problem.harmless and problem.harmless[0] <= value <= problem.harmless[1] else problem.severity

    def wording(self, name: str, lang: str) -> tuple[str, str]:
        """The plain name and the next step."""
        said = (self[name].name or name, self[name].action or self["unusual"].action)
        told, step = (
            one if isinstance(one, str) else one.get("zh" if lang == "zh" else "en") or next(iter(one.values()))
            for one in said
        )
        return told, step
