"""From a message's topic to the task, device and pupil that it is about."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from homeroom.campus.names import key
from homeroom.campus.settings import TopicSettings

# Zigbee2MQTT's own traffic and commands, and our own episodes, are never readings.
_NO_READING = re.compile(r"^[^/]*/bridge(/|$)|/(set|get)(/|$)|/availability$|^homeroom/[^/]*/episodes$")


class Topics:
    def __init__(self, patterns: Mapping[str, TopicSettings], room: str) -> None:
        self._patterns = {pattern.replace("{room}", room): told for pattern, told in patterns.items()}
        self._room = key(room)
        own = {pattern: told for pattern, told in self._patterns.items() if self._is_ours(told)}
        self.tasks = sorted({told.task for told in own.values()})
        self.filters = _apart(re.sub(r"\{\w+\}", "+", pattern) for pattern in own)
        self.route = lru_cache(maxsize=16_384)(self._route)

    def _is_ours(self, told: TopicSettings) -> bool:
        return told.room is None or key(told.room) == self._room

    def _route(self, topic: str) -> TopicSettings | None:
        """The first pattern that fits, filled in from the topic. None for what is no reading of this room."""
        if _NO_READING.search(topic):
            return None
        for pattern, told in self._patterns.items():
            wanted, levels = pattern.split("/"), topic.split("/")
            if wanted[-1] == "#":
                wanted, levels = wanted[:-1], levels[: len(wanted) - 1]
            pairs = list(zip(wanted, levels, strict=False))
            if len(wanted) == len(levels) and all(a == b or a.startswith(("+", "{")) for a, b in pairs):
                found = {a[1:-1]: b for a, b in pairs if a.startswith("{")}
                filled = told.model_copy(update=found | told.model_dump(exclude_none=True))
                return filled if self._is_ours(told) else None
        return None


def _apart(filters: Iterable[str]) -> list[str]:
    """Filters that cover these and never overlap, since a broker may send a message once for each that fits."""
    kept: list[str] = []
    waiting = list(filters)
    while waiting:
        one = waiting.pop()
        for other in kept:
            if both := _covering(one.split("/"), other.split("/")):
                kept.remove(other)
                waiting.append("/".join(both))
                break
        else:
            kept.append(one)
    return sorted(kept)


def _covering(first: list[str], second: list[str]) -> list[str] | None:
    """The levels of a filter that covers two which overlap, or None if no topic fits both."""
    both: list[str] = []
    for a, b in zip([*first, None], [*second, None], strict=False):
        if "#" in (a, b):
            return [*both, "#"]
        if a is None or b is None:
            return both if a == b else None
        if a != b and "+" not in (a, b):
            return None
        both.append(a if a == b else "+")
    return None
