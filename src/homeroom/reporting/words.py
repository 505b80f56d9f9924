"""A page's words in one language, from `phrases.toml`."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from markupsafe import Markup, escape

from homeroom.campus.schema import Task
from homeroom.errors import HomeroomError

LANGUAGES = ("en", "zh")


@cache
def phrases() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("phrases.toml").read_text(encoding="utf-8"))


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

    def reason(self, text: str, task: Task) -> str:
        """An alert's reason. An undeclared category may hold pupils' names, so its values count as ids."""
        for category in task.categories:
            if not (category.values or self.show_ids):
                quoted = re.compile(rf'({re.escape(category.name)}) is ".*?" \(expected such as ".*?"\)(?=; |\Z)', re.S)
                text = quoted.sub(r"\1 has an unusual value", text)
        return self.retold(text)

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
        for forms in phrases()[section].values():
            pattern = re.sub(r"\\{(\w+)\\}", r"(?P<\1>.+?)", re.escape(forms["en"]))
            if match := re.fullmatch(pattern, text, re.S):
                values = {name: re.sub(r"^(-?\d+)\.0$", r"\1", text) for name, text in match.groupdict().items()}
                if "column" in values:
                    values["column"] = self.column(values["column"])
                return forms[self.lang].format(**values)
        return text
