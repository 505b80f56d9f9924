"""Episodes as a table, and each in the words that staff read."""

from collections.abc import Iterable

import polars as pl

from homeroom.campus.settings import Settings
from homeroom.episodes.episode import Episode
from homeroom.episodes.files import Outcome
from homeroom.episodes.problems import Problems
from homeroom.reporting.words import Words

_TEXTS = ("id", "room", "task", "device", "person", "kind", "severity", "start", "end", "column")
SCHEMA = dict.fromkeys(_TEXTS, pl.String) | {"peak": pl.Float64, "reason": pl.String, "action": pl.String}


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
        row(one, outcome.devices_of(one), outcome.people.get(one.id, []), one.peak, words.reason(one), words)
        for one, outcome in sorted(found, key=lambda pair: pair[0].gravity, reverse=True)
    ]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def row(
    episode: Episode, devices: list[str], people: list[str], peak: float | None, reason: str, words: Wording
) -> tuple[object, ...]:
    return (
        episode.id,
        episode.room,
        episode.task,
        "; ".join(devices) or None,
        "; ".join(people) or None,
        episode.kind,
        episode.severity,
        *(time and time.isoformat(timespec="seconds") for time in (episode.start, episode.end)),
        episode.column or None,
        peak,
        reason,
        words.say.plain("episode.step", name=words.name(episode.problem), action=words.action(episode.problem)),
    )
