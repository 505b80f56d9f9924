"""A page's words in one language, from `phrases.toml`."""

import re
import tomllib
from collections.abc import Sequence
from datetime import date, datetime
from functools import cache
from pathlib import Path
from typing import Any

from markupsafe import Markup, escape

from homeroom.campus.schema import Task
from homeroom.episodes.rules import singular
from homeroom.errors import HomeroomError

LANGUAGES = ("en", "zh")
_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


@cache
def phrases() -> dict[str, Any]:
    """By section, from `phrases.toml` here and the folder `phrases` of any package. Files may share a section."""
    found: dict[str, Any] = {}
    for path in (
        Path(__file__).with_name("phrases.toml"),
        *sorted(Path(__file__).parent.parent.glob("*/phrases/*.toml")),
    ):
        for name, section in tomllib.loads(path.read_text(encoding="utf-8")).items():
            found.setdefault(name, {}).update(section)
    return found


class Words:
    def __init__(self, lang: str, *, show_ids: bool = False) -> None:
        if lang not in LANGUAGES:
            raise HomeroomError(f"There is no report in the language {lang!r}. Give --lang en or --lang zh.")
        self.lang, self.show_ids = lang, show_ids

    def plain(self, key: str, **values: object) -> str:
        """The phrase `section.name`. English takes its form `one` where `n` is 1."""
        return self._phrase(key, values).format(**values)

    def __call__(self, key: str, **values: object) -> Markup:
        """The same for a page. What the phrase has in backticks is code, and the values stay text."""
        return Markup(re.sub("`(.*?)`", r"<code>\1</code>", str(escape(self._phrase(key, values))))).format(**values)

    def task(self, name: str) -> str:
        return phrases()["tasks"].get(name, {}).get(self.lang, name)

    def column(self, name: str) -> str:
        return phrases()["columns"].get(name, {}).get(self.lang, name)

    def listing(self, names: Sequence[str], most: int = 8) -> str:
        shown = self.plain("page.comma").join(names[:most])
        return self.plain("page.and_more", names=shown, n=len(names) - most) if len(names) > most else shown

    def day(self, day: date, year: int | None = None) -> str:
        """With its year, unless that is `year`."""
        key = "calendar.day" if day.year == year else "calendar.dated"
        return self.plain(key, weekday=self.weekday(day.weekday()), day=day.day, month=self.month(day), year=day.year)

    def month(self, day: date) -> str:
        return self.plain("calendar.months").split()[day.month - 1]

    def weekday(self, number: int) -> str:
        return self.plain("calendar.weekdays").split()[number]

    def moment(self, time: datetime, year: int | None = None) -> str:
        return f"{self.day(time, year)} {time:%H:%M}"

    def span(self, seconds: float) -> str:
        """A length of time, in the largest unit of which it has two."""
        unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= 2 * size), _UNITS[-1])
        return self.plain(f"calendar.{unit}", n=max(int(seconds // size), 0))

    def hidden(self, text: str, task: Task) -> str:
        """An alert's reason, still in English. An undeclared category may hold names, so its values count as ids."""
        for category in task.categories:
            if not (category.values or self.show_ids):
                quoted = re.compile(rf'({re.escape(category.name)}) is ".*?" \(expected such as ".*?"\)(?=; |\Z)', re.S)
                text = quoted.sub(r"\1 has an unusual value", text)
        return text

    def retold(self, text: str) -> str:
        """A reason in this language."""
        return self.plain("page.semicolon").join(self._retold("reasons", part) for part in text.split("; "))

    def note(self, text: str) -> str:
        """A note on the data. A file may be named after a pupil, so its name counts as an id."""
        return self._retold(
            "notes", text if self.show_ids else re.sub("(?s)^skipped .*(, which)", r"skipped …\1", text)
        )

    def _phrase(self, key: str, values: dict[str, object]) -> str:
        section, name = key.split(".")
        forms = phrases()[section][name]
        return forms["one"] if self.lang == "en" and values.get("n") == 1 and "one" in forms else forms[self.lang]

    def _retold(self, section: str, text: str) -> str:
        """Text from another layer, recognised by its English form. What is not recognised stays as it is."""
        for pattern, forms in _patterns(section):
            if match := pattern.fullmatch(text):
                values = {name: re.sub(r"^(-?\d+)\.0$", r"\1", text) for name, text in match.groupdict().items()}
                if "column" in values:
                    values["column"] = self.column(values["column"])
                return singular(forms[self.lang].format(**values))
        return text


@cache
def _patterns(section: str) -> list[tuple[re.Pattern[str], dict[str, str]]]:
    def pattern(english: str) -> str:
        return re.sub(r"\\{(\w+)\\}", r"(?P<\1>.+?)", re.escape(english)).replace(" hours", " hours?")

    return [(re.compile(pattern(forms["en"]), re.S), forms) for forms in phrases()[section].values()]
