"""One room and task: rows and their verdicts in, the signs of problems out."""

from collections.abc import Mapping

import numpy as np

from homeroom.campus.names import key
from homeroom.campus.quantities import is_of_a_body
from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings
from homeroom.campus.table import TIME, Table
from homeroom.episodes import oddness
from homeroom.episodes.checks import Checked, Checks
from homeroom.episodes.episode import HEALTH, Episode, Sign
from homeroom.episodes.memory import Device, Memory
from homeroom.episodes.oddness import Judged
from homeroom.episodes.problems import Problems
from homeroom.episodes.rhythm import GIVEN_UP, Rhythm
from homeroom.episodes.rows import Rows

_SILENT = "no reading has come for longer than is usual"


def is_worn(task: Task) -> bool:
    """Whether pupils carry its devices, and take them home."""
    return bool(task.person) or reads_bodies(task)


def reads_bodies(task: Task) -> bool:
    return not task.impersonal and any(map(is_of_a_body, task.feature_names))


class Engine:
    def __init__(self, task: str, settings: Settings, memory: Memory, *, is_worn: bool) -> None:
        self.memory, self.is_worn, self._problems = memory, is_worn, Problems(settings.episodes)
        self._settings = settings.episodes
        minutes = {key(name): one for name, one in settings.live.silent_minutes.items()}.get(key(task))
        self.rhythm = Rhythm(settings.timezone, settings.holidays, minutes, is_worn=is_worn)
        self._checks = Checks(settings.episodes, self._problems, memory, self.rhythm)
        self._deadlines: dict[str, tuple[float, float]] = {}  # by source: when it was last heard, and its deadline

    def take(self, table: Table, judged: Judged | None, *, since: float | None = None) -> Checked:
        """The signs in these rows, in the order in which they became evident.

        With `since`, they are all the rows from then on, so their pauses are silences. A feed has `listen` for that.
        """
        checked, untimed = Checked(np.zeros(len(table), bool)), table.frame[TIME].null_count()
        lost = Rows.of(table, timed=False) if untimed else None
        spare = dict(zip(lost.sources, np.bincount(lost.who).tolist(), strict=True)) if lost else {}
        if untimed < len(table) and len(rows := Rows.of(table, timed=True)):
            devices = [self.memory.devices.setdefault(source, Device()) for source in rows.sources]
            checked = self._checks(rows, devices)
            for who, time in self.rhythm.learn(rows, devices):
                last = max(devices[who].last, since or 0)
                if since is None or self.rhythm.may_be_night(devices[who], last, time):
                    continue
                if 2 * spare.get(rows.sources[who], 0) * min(devices[who].steps or [0]) >= time - last:
                    continue  # its rows without a time could fill the pause
                if (deadline := self.rhythm.deadline(devices[who], last, time)) < time:
                    checked.signs.append(self.silence(rows.sources[who], deadline, last, time))
        if lost:
            apart = Checks(self._settings, self._problems, Memory(), self.rhythm)(
                lost, [Device() for _ in lost.sources]
            )
            checked.signs += [sign for sign in apart.signs if sign.kind == "limit" or untimed == len(table)]
            checked.explained |= apart.explained
        if judged:
            broken = [sign for sign in checked.signs if sign.kind in ("stuck", "implausible")]
            checked.signs += oddness.unusual(table, judged, checked.explained, self._problems, is_worn=self.is_worn)
            checked.signs += [
                sign
                for sign in oddness.changed(table, judged, self._problems)
                if not any(one.source == sign.source and one.known <= sign.known <= one.end for one in broken)
            ]
        checked.signs.sort(key=lambda sign: (sign.known, sign.kind == "unusual", sign.source))
        return checked

    def listen(self, heard: Mapping[str, float], now: float, *, opens: bool = True) -> list[Sign]:
        """The silences of sources that were last `heard` at these times. Unless it `opens`, none is new."""
        found = []
        for source in self.memory.devices.keys() - heard.keys():  # erased, or without consent
            self.memory.devices[source].silent = None
        for source, last in heard.items():
            device = self.memory.devices.setdefault(source, Device())
            if device.silent is not None and last > device.silent:
                found.append(self.silence(source, last, device.silent, last))
                device.silent = None
            if now - last <= self.rhythm.least:
                continue
            if self._deadlines.get(source, (None,))[0] != last:
                self._deadlines[source] = last, self.rhythm.deadline(device, last)
            if (deadline := self._deadlines[source][1]) < now and (opens or device.silent is not None):
                if now - last < GIVEN_UP or device.silent is not None:
                    found.append(self.silence(source, deadline, last, min(now, last + GIVEN_UP)))
                device.silent = last if now - last < GIVEN_UP else None
        return sorted(found, key=lambda sign: (sign.known, sign.source))

    def unheard(self, heard: Mapping[str, float], end: float) -> list[Sign]:
        """The silences that go on at the `end` of a file."""
        deadlines = {
            source: self.rhythm.deadline(self.memory.devices[source], last, end)
            for source, last in heard.items()
            if end - last > self.rhythm.least
        }
        return [self.silence(source, time, heard[source], end) for source, time in deadlines.items() if time < end]

    def lost(self, start: float, end: float, reason: str) -> Sign:
        return Sign("gap", "gap", self._problems["gap"].severity, "", end, start, end, reason)

    def holds(self, episode: Episode) -> bool:
        """Whether a device of the episode is still broken or silent."""
        if episode.kind == "silent":
            silences = (device.silent for one in episode.sources if (device := self.memory.devices.get(one)))
            return any(since is not None and since <= episode.last for since in silences)
        spells = (
            own for name, own in self.memory.spells.items() if name.startswith(f"{episode.kind}/{episode.column}/")
        )
        return episode.kind in HEALTH and any(
            own[one].is_long and own[one].start <= episode.last
            for own in spells
            for one in episode.sources
            if one in own
        )

    def silence(self, source: str, known: float, start: float, end: float) -> Sign:
        return Sign("silent", "silent", self._problems["silent"].severity, source, known, start, end, _SILENT)
