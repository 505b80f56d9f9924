"""Episodes as a table, and each in the words that staff read."""

from collections.abc import Iterable

import polars as pl

from homeroom.campus.settings import Settings
from homeroom.episodes.episode import Episode
from homeroom.episodes.files import Outcome
from homeroom.episodes.problems import Problems
from homeroom.reporting.words import Words

_TEXTS = ("id", "room", "task", "device", "person", "kind", "severity", "start", "end", "column")
_SCHEMA = dict.fromkeys(_TEXTS, pl.String) | {"peak": pl.Float64, "reason": pl.String, "action": pl.String}


class Wording:
    def __init__(self, settings: Settings, say: Words | None = None) -> None:
        self.say, self._problems = say or Words(settings.episodes.language), Problems(settings.episodes)

    def name(self, problem: str) -> str:
        return self._problems.wording(problem, self.say.lang)[0]

    def action(self, problem: str) -> str:
        return self._problems.wording(problem, self.say.lang)[1]

    def reason(self, episode: Episode) -> str:
        """In English it names a column as its file does."""
        text = episode.reason if self.say.lang == "en" else self.say.retold(episode.reason)
        return self.say.plain("episode.standing", reason=text, n=episode.count) if episode.count > 1 else text


def episodes(outcomes: Iterable[Outcome], settings: Settings) -> pl.DataFrame:
    """Gravest first."""
    words = Wording(settings)
    found = [(episode, outcome) for outcome in outcomes for episode in outcome.episodes]
    rows = [
        (
            one.id,
            one.room,
            one.task,
            "; ".join(outcome.devices_of(one)) or None,
            "; ".join(outcome.people.get(one.id, ())) or None,
            one.kind,
            one.severity,
            *(time and time.isoformat(timespec="seconds") for time in (one.start, one.end)),
            one.column or None,
            one.peak,
            words.reason(one),
            words.say.plain("episode.step", name=words.name(one.problem), action=words.action(one.problem)),
        )
        for one, outcome in sorted(found, key=lambda pair: pair[0].gravity, reverse=True)
    ]
    return pl.DataFrame(rows, _SCHEMA, orient="row")
