"""A day's episodes on one page, by problem. It names no pupil or device."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from homeroom.campus.settings import Settings
from homeroom.episodes.episode import UNTIMED, Episode
from homeroom.episodes.oddness import discreet
from homeroom.reporting.listing import Wording

_DETAILED, _NAMED = 3, 60  # rooms for each problem
_MOST_DAYS = 400


def digest(episodes: Iterable[Episode], words: Wording) -> str:
    """Empty where there is nothing but notes."""
    problems: dict[str, dict[str, Episode]] = {}
    for episode in sorted(episodes, key=lambda one: one.gravity, reverse=True):
        if episode.severity != "note" and not episode.replaced:
            problems.setdefault(episode.problem, {}).setdefault(episode.room, episode)
    say, parts = words.say, []
    for problem, rooms in problems.items():
        lines = [say.plain("episode.step", name=words.name(problem), action=words.action(problem))]
        for episode in list(rooms.values())[:_DETAILED]:
            since = say.plain("episode.since", start=episode.start) if episode.start else ""
            lines.append(f"  {episode.room}, {episode.task}{since}: {discreet(words.reason(episode))}")
        if others := list(rooms)[_DETAILED:]:
            lines.append("  " + say.plain("attention.alike", rooms=say.listing(others, most=_NAMED)))
        parts.append("\n".join(lines))
    return "\n".join(parts)


def daily(episodes: list[Episode], settings: Settings) -> str:
    """A digest for each day, the latest first."""
    words, zone, days = Wording(settings), ZoneInfo(settings.timezone), dict[date, list[Episode]]()
    for episode in (one for one in episodes if one.severity != "note"):
        for span in episode.spans:
            first, last = (date.max if time == UNTIMED else datetime.fromtimestamp(time, zone).date() for time in span)
            for back in range(min((last - first).days, _MOST_DAYS) + 1):
                days.setdefault(last - timedelta(back), []).append(episode)
    pages = [
        f"{words.say.plain('attention.untimed') if day == date.max else day}\n{digest(days[day], words)}\n"
        for day in sorted(days, reverse=True)[:_MOST_DAYS]
    ]
    return "\n".join(pages) or f"{words.say.plain('attention.calm')}\n"
