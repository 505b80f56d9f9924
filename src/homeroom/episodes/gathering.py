"""Signs gathered into episodes. The result depends on the signs and their times, and not on how they are batched."""

import hmac
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

from homeroom.episodes.episode import GAP, HEALTH, Episode, Part, Sign, rank
from homeroom.experts.context import changes
from homeroom.scoring.timeline import DAY

STANDING = 4.5 * DAY  # a limit that is passed again so soon, as after a long weekend, is the same problem
_MOST_SPANS = 500
_LOOKED_AT = 200  # of a place's latest episodes
_TOGETHER = ("silent", "dead")  # devices that fail in one of these ways at one time share a cause
# What each kind accounts for, at the same device and time.
_EXPLAINS = {
    "limit": ("unusual",),
    "stuck": ("unusual", "changed", "limit"),
    "implausible": ("unusual", "changed", "limit", "stuck"),
}


class Event(NamedTuple):
    name: Literal["start", "worse", "end"]
    episode: Episode


class Gathering:
    """One room and task's episodes, for as long as a sign may yet join them."""

    def __init__(self, room: str, task: str, zone: str, secret: bytes, recent: Iterable[Episode] = ()) -> None:
        self._room, self._task, self._zone, self._secret = room, task, zone, secret
        self._places: dict[str, list[Episode]] = {}
        self._touched: dict[str, float] = {}  # by open episode: when its latest sign arrived
        self._seen_in = defaultdict[str, set[str]](set)  # by source: the places of its episodes
        # Staff have judged these as they stood at these times, so no later device or day joins them.
        self.marked: dict[str, float] = {}
        self.events: list[Event] = []  # since the caller last emptied it; notes make none
        self.changed: dict[str, Episode] = {}  # likewise
        for episode in recent:
            self._places.setdefault(episode.place, []).append(episode)
            for source in episode.sources:
                self._seen_in[source].add(episode.place)

    @property
    def open(self) -> list[Episode]:
        return [episode for own in self._places.values() for episode in own if episode.is_open]

    def add(self, sign: Sign, now: float) -> Episode:
        place = _place(sign)
        candidates = self._places.setdefault(place, [])[: -(_LOOKED_AT if sign.kind in _TOGETHER else 4) : -1]
        episode, is_new = next((one for one in candidates if self._joins(sign, one)), None), False
        if episode is None and (episode := next((one for one in candidates[:1] if self._returns(sign, one)), None)):
            self.end(episode)
            episode.spans = [*episode.spans[:1], *episode.spans[1:][2 - _MOST_SPANS :], (sign.start, sign.end)]
        if episode is None:
            for earlier in candidates[:1] if sign.kind not in _TOGETHER else ():
                self.end(earlier)
            episode, is_new = self._new(sign, place), True
        was_told, was_open = not is_new and episode.severity != "note", episode.is_open
        is_stranger = sign.source not in episode.sources
        if is_stranger:
            episode.sources.append(sign.source)
            self._seen_in[sign.source].add(place)
        if is_stranger or not episode.is_open or sign.start < episode.spans[-1][0]:
            self._replace(sign)
        is_worse = _merge(episode, sign)
        if is_stranger or is_worse or sign.kind != "silent" or not episode.is_open:
            self.changed[episode.id] = episode
        episode.is_open, self._touched[episode.id] = True, now
        if episode.severity != "note" and not (was_told and was_open):
            self.events.append(Event("start", episode))
        if was_told and is_worse:
            self.events.append(Event("worse", episode))
        return episode

    def expire(self, latest: float, now: float, holds: Callable[[Episode], bool]) -> None:
        """End what nothing `holds`, once it has had no sign for long enough by the `latest` reading or by the clock."""
        for episode in self.open:
            quiet = max(latest - episode.last, now - self._touched.setdefault(episode.id, now))
            if not holds(episode) and (episode.kind in ("silent", "gap") or quiet >= _gap(episode.kind)):
                self.end(episode)
        kept = {
            place: [one for one in own if one.is_open or latest - one.last < STANDING]
            for place, own in self._places.items()
        }
        self._places = {place: own for place, own in kept.items() if own}

    def _joins(self, sign: Sign, episode: Episode) -> bool:
        (start, end), is_known = episode.spans[-1], sign.source in episode.sources
        is_fresh = not is_known or (sign.kind == "limit" and sign.start > end and sign.severity == "urgent")
        if sign.kind == "gap" or (is_fresh and self._is_marked(episode, sign)):
            return False
        if sign.kind in _TOGETHER and not is_known:
            return abs(sign.start - start) < GAP
        return sign.start - end < _gap(sign.kind) and start - sign.end < _gap(sign.kind)

    def _returns(self, sign: Sign, episode: Episode) -> bool:
        """What is urgent is told afresh each time."""
        is_standing = sign.kind == "limit" and "urgent" not in (sign.severity, episode.severity)
        return is_standing and not self._is_marked(episode, sign) and 0 < sign.start - episode.last < STANDING

    def _is_marked(self, episode: Episode, sign: Sign) -> bool:
        return sign.start > self.marked.get(episode.id, math.inf)

    def _new(self, sign: Sign, place: str) -> Episode:
        # The same signs give the same id, so a start that a crash repeats can be recognised.
        # Without the room's secret, a reader could try each pupil's id until one gave this name.
        what = f"{self._room}/{self._task}/{place}/{sign.start}/{sign.source}"
        name = hmac.digest(self._secret, what.encode(errors="replace"), "sha256").hex()[:10]
        episode = Episode(
            name, self._room, self._task, sign.kind, sign.problem, sign.severity, sign.reason, self._zone,
            [(sign.start, sign.end)], place, sign.column, sign.peak, sign.level, sign.strength,
        )  # fmt: skip
        self._places[place].append(episode)
        return episode

    def _replace(self, sign: Sign) -> None:
        """What is urgent stays, whatever the sensor does afterwards."""
        for place in (
            sorted({*self._seen_in[sign.source], f"unusual/{sign.problem}/"}) if sign.kind in _EXPLAINS else ()
        ):
            for episode in (own := self._places.get(place, []))[-_LOOKED_AT:]:
                is_open_to_doubt = episode.severity != "urgent" and episode.id not in self.marked
                if not is_open_to_doubt or episode.column != sign.column or episode.kind not in _EXPLAINS[sign.kind]:
                    continue
                if episode.kind == "limit":
                    is_explained = self._take_back(episode, sign)
                else:
                    is_theirs = episode.sources == [sign.source] or (sign.shared and episode.problem == sign.problem)
                    reach = episode.last if sign.kind == "limit" else episode.first
                    is_explained = is_theirs and reach > sign.start - GAP
                if is_explained:
                    episode.replaced, self.changed[episode.id] = True, episode
                    self.end(episode)
                    own.remove(episode)

    def _take_back(self, episode: Episode, sign: Sign) -> bool:
        """What a broken sensor added to a limit's episode. Returns whether that was all of it."""
        left = [
            part._replace(end=min(part.end, sign.start)) if part.source == sign.source else part
            for part in episode.parts
            if part.source != sign.source or part.end < sign.start or part.start < sign.start - GAP
        ]
        if left and left != episode.parts:
            episode.parts, episode.spans, self.changed[episode.id] = left, [], episode
            for part in sorted(left, key=lambda part: part.start):
                if episode.spans and part.start - episode.last < GAP:
                    episode.spans[-1] = episode.spans[-1][0], max(episode.last, part.end)
                else:
                    episode.spans.append((part.start, part.end))
            episode.sources = list(dict.fromkeys(part.source for part in left))
            episode.readings = sum(part.readings for part in left)
            worst = max if left[0].peak > left[0].level else min
            episode.peak, episode.level = worst(part.peak for part in left), worst(part.level for part in left)
            episode.reason = _beyond(episode)
        return bool(episode.parts) and not left

    def end(self, episode: Episode) -> None:
        if episode.is_open:
            episode.is_open, self.changed[episode.id] = False, episode
            self._touched.pop(episode.id, None)
            if episode.severity != "note":
                self.events.append(Event("end", replace(episode, spans=[*episode.spans])))


def _place(sign: Sign) -> str:
    whose = "" if sign.shared or sign.kind in _TOGETHER else sign.source + sign.person
    what = sign.problem if sign.kind == "unusual" else f"{sign.column}/{sign.direction * (sign.kind == 'limit')}"
    return f"{sign.kind}/{what}/{whose}"


def _gap(kind: str) -> float:
    return changes.GAP if kind == "changed" else GAP


def _merge(episode: Episode, sign: Sign) -> bool:
    """Returns whether the episode has got worse."""
    start, end = episode.spans[-1]
    episode.spans[-1] = min(start, sign.start), max(end, sign.end)
    episode.readings += sign.readings
    is_further = (
        sign.level is not None and episode.level is not None and sign.direction * (sign.level - episode.level) > 0
    )
    is_graver = rank(sign.severity) > rank(episode.severity)
    if sign.kind in HEALTH:
        is_peak = sign.end >= end
    elif sign.direction and sign.column == episode.column and sign.peak is not None and episode.peak is not None:
        is_peak = sign.direction * (sign.peak - episode.peak) > 0
    else:
        is_peak = sign.strength > episode.strength
    if is_peak or not episode.reason:  # as after an erasure
        episode.reason, episode.column, episode.peak = sign.reason, sign.column, sign.peak
    episode.strength = max(episode.strength, sign.strength)
    episode.level = sign.level if is_further else episode.level
    episode.severity = sign.severity if is_graver else episode.severity
    if sign.peak is not None and sign.level is not None:
        _add_part(episode, Part(sign.source, sign.start, sign.end, sign.peak, sign.level, sign.readings))
        episode.reason = _beyond(episode)
    return is_further or is_graver


def _add_part(episode: Episode, new: Part) -> None:
    worst, parts = max if new.peak > new.level else min, episode.parts
    for place in range(len(parts) - 1, max(len(parts) - _LOOKED_AT, 0) - 1, -1):
        if (old := parts[place]).source == new.source and new.start - old.end < GAP:
            times = min(old.start, new.start), max(old.end, new.end)
            parts[place] = Part(
                new.source, *times, worst(old.peak, new.peak), worst(old.level, new.level), old.readings + new.readings
            )
            return
    episode.parts = [*parts[1 - 4 * _MOST_SPANS :], new]


def _beyond(episode: Episode) -> str:
    assert episode.peak is not None and episode.level is not None
    side = "above" if episode.peak > episode.level else "below"
    return f"{episode.column} is {episode.peak:.6g}, {side} the limit of {episode.level:g}"
