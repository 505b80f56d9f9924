"""A room as it is watched: messages in; recorded rows, scores and episodes out."""

import logging
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from homeroom.api.options import settings_for
from homeroom.campus.consent import list_paths, read_lists
from homeroom.campus.layout import LISTS
from homeroom.campus.loading import find_settings
from homeroom.campus.names import key
from homeroom.campus.people import Consent
from homeroom.campus.settings import FILE_NAME, Settings
from homeroom.episodes import budget, kept
from homeroom.episodes.engine import reads_bodies
from homeroom.episodes.memory import Memory
from homeroom.episodes.store import FOLDER
from homeroom.errors import HomeroomError
from homeroom.live.broker import Message
from homeroom.live.clocks import Clocks
from homeroom.live.columns import Columns
from homeroom.live.episodes import Episodes
from homeroom.live.feed import Arrival, Batch, Feed, Withheld
from homeroom.live.gaps import Gaps
from homeroom.live.metrics import Metrics
from homeroom.live.notices import Notices
from homeroom.live.payloads import Malformed
from homeroom.live.recording import Recording, append, drop_torn_line
from homeroom.live.scorer import Scorer
from homeroom.live.topics import Topics
from homeroom.runs import manifest
from homeroom.runs.run import Run
from homeroom.scoring.timeline import HOUR
from homeroom.storage import Lease, stamp

_CATCHING_UP = 60.0  # seconds after a start, in which the broker's queue may yet show a device to be alive
_BRIEF = 60.0  # seconds of absence for which a forgotten session alone raises no episode
_KEEP = "Check that the broker queues QoS 0 messages, and keeps its queue when it stops."
_MALFORMED = "a malformed message was skipped. The metric homeroom_readings_total counts them."
# Threads that score at once lose time in handing the interpreter to and fro. No file is touched under it.
_JUDGING = threading.Lock()
_log = logging.getLogger("homeroom.live")


def topics_of(campus: Path, room: str) -> Topics:
    topics = Topics(find_settings(campus).live.topics, room)
    if not topics.filters:
        raise HomeroomError(
            f"{campus / FILE_NAME} has no topics for {room}. Name the campus's folder with --campus, and add a line "
            'such as "zigbee2mqtt/{device}" = { task = "iot" } under [live.topics].'
        )
    return topics


@lru_cache(maxsize=1)
def _lists_of(campus: Path, _moment: int) -> list[Path]:
    """The search covers every room's folder, so the rooms of one process share it."""
    return list_paths(campus)


class Room:
    """Times are in seconds since 1970, and are given, so that a day can be replayed in a moment."""

    def __init__(self, run: Path, campus: Path, name: str, metrics: Metrics, scores: Path | None = None) -> None:
        self._run, self._campus, self._name, self._metrics, self._scores = run, campus, name, metrics, scores
        self._topics, self._started = topics_of(campus, name), 0.0
        self._feeds: dict[str, Feed] = {}
        self._scorers: dict[str, Scorer] = {}
        self._failing: set[str] = set()
        self._has_resumed = False
        self._lost = 0.0, 0.0  # the end and length of the last absence, until a queue covers it
        # These outlast the feeds, which every new run replaces.
        self._notices = {task: Notices(task) for task in self._topics.tasks}
        self._gaps = {task: Gaps() for task in self._topics.tasks}
        self._clocks = self._read_clocks()
        for task in self._topics.tasks:
            for path in Recording(campus / name / task, Settings()).recent():
                drop_torn_line(path)
        self._version, self._lists = self._run_version(), self._list_versions(list_paths(campus))
        self.episodes = Episodes(campus / name)
        self._load(self._open_run())

    def resume(self, left: float | None, now: float, *, forgotten: bool = False) -> None:
        """Note a new connection. The last ended when we `left`; the broker may have `forgotten` our session since."""
        self._has_resumed, self._lost = True, (now, 0.0 if left is None else now - left)
        for gaps in self._gaps.values():
            gaps.resume(left, now)
        if forgotten and left is not None:
            _log.warning(
                "The broker forgot this session, so there is a gap of %.0f s in which any readings were lost. "
                "Turn on its persistence, if it has any.",
                now - left,
            )
            for task, gaps in self._gaps.items():
                if now - left >= _BRIEF and self._feeds[task].heard:
                    gaps.lose("the broker kept no readings while `watch` was away")

    def take(self, messages: list[Message], now: float) -> None:
        """When this returns, the messages may be acknowledged."""
        self._follow_consent(self._lists)
        if not self._has_resumed:
            self.resume(None, now)
        arrivals, counts = defaultdict[str, list[Arrival]](list), defaultdict[str, Counter[str]](Counter)
        if any(message.waited and not message.retained for message in messages):
            self._lost = 0.0, 0.0
        for message in messages:
            if (route := self._topics.route(message.topic)) is None:
                counts[""]["ignored"] += 1
                continue
            try:
                found = self._feeds[route.task].arrivals(route, message, now)
            except (Malformed, Withheld) as why:
                counts[route.task]["malformed" if isinstance(why, Malformed) else "withheld"] += 1
                if isinstance(why, Malformed):
                    self._notices[route.task].give(str(why) or _MALFORMED)
                continue
            counts[route.task]["ignored"] += not found
            arrivals[route.task] += found
        batches = {task: self._feeds[task].admit(found, now, counts[task]) for task, found in arrivals.items()}
        for task, batch in batches.items():
            if len(batch):
                self._judge(task, batch, now)
        # Episodes go first: a reading that is on disk counts as a replay, and would never raise its alert again.
        self._announce(now)
        for task, batch in batches.items():
            self._feeds[task].record(batch)
        for task, outcomes in counts.items():
            for outcome, count in outcomes.items():
                self._metrics.readings.labels(task, outcome).inc(count)

    def tick(self, now: float) -> None:
        """Pick up a new model or settings, end quiet episodes, and listen for silence."""
        self._follow_consent(_lists_of(self._campus, int(2 * time.monotonic())))
        if (version := self._run_version()) != self._version:
            self._version = version
            try:
                self._load(self._open_run())
            except HomeroomError:  # its text may quote a row
                _log.warning(
                    "Cannot load the changed run or settings, so the earlier ones stay. `homeroom score` will say why."
                )
        self._started = self._started or now
        for task, feed in self._feeds.items():
            # A device whose readings were lost has not been silent, and the broker's queue may yet show it alive.
            (back, away), declared = self._lost, self.settings.live.silent_minutes.get(task)
            patience = 60 * declared if declared else HOUR
            opens = now - self._started >= min(patience, _CATCHING_UP) and now - back >= min(away, patience)
            self.episodes.listen(task, feed.heard, self._started, now, opens=opens)
            feed.clocks.save()
            self._metrics.clocks.labels(task).set(feed.clocks.wrong)
        self._announce(now)

    def make_way(self, lease: Lease) -> None:
        """If a command waits to rewrite the room's files, let it, and then keep nothing that was read from them."""
        if lease.is_wanted:
            self.episodes.save(math.inf)
            lease.lend()
            self._feeds, self._clocks, self.episodes = {}, self._read_clocks(), Episodes(self._campus / self._name)
            self._load(self._loaded)

    def _read_clocks(self) -> dict[str, Clocks]:
        folder = self._campus / self._name / FOLDER
        return {task: Clocks(folder / f"{task}.clocks", notices) for task, notices in self._notices.items()}

    def _run_version(self) -> object:
        """With that of the settings. `refresh` replaces the manifest last, and `train` the whole folder at once."""
        return stamp(self._run / manifest.FILE_NAME), stamp(self._campus / FILE_NAME)

    def _open_run(self) -> Run | None:
        return Run(self._run) if stamp(self._run / manifest.FILE_NAME) else None

    def _list_versions(self, others: Iterable[Path]) -> dict[Path, object]:
        """Of the lists of consent in the campus's folder and in this room's, and of `others`."""
        own = [folder / name for folder in (self._campus, self._campus / self._name) for name in LISTS]
        return {path: version for path in (*own, *others) if (version := stamp(path))}

    def _follow_consent(self, others: Iterable[Path]) -> None:
        """A list that cannot be read stops the watch, and the broker keeps the messages meanwhile."""
        if (versions := self._list_versions(others)) != self._lists:
            self._load(self._loaded)
            self._lists = versions

    def _load(self, run: Run | None) -> None:
        settings = settings_for(run.manifest.settings, self._campus, None) if run else find_settings(self._campus)
        known = (
            {key(name): run.manifest.campus.task_of(self._name, name) for name in run.manifest.campus.tasks}
            if run
            else {}
        )
        declared = {key(name): name for name in settings.tasks}
        try:
            lists = read_lists(self._campus, settings)
        except HomeroomError:  # its text may quote an id
            raise HomeroomError(f"Cannot read {' or '.join(LISTS)}. `homeroom score` will say why.") from None
        consent = lists.consent(next((task.consent for task in known.values()), Consent()), for_scoring=True)
        known = {name: task.model_copy(update={"consent": consent}) for name, task in known.items()}
        for name, lines in lists.lines.items():
            _log.info("%s lists %d ids.", name, len({person for line in lines for person in line.ids}))
        feeds, scorers = {}, {}
        for name in self._topics.tasks:
            task = known.get(key(name))
            spelt = task.name if task else declared.get(key(name), name)
            columns = Columns(spelt, settings, task, self._notices[name])
            recording, zone = (
                Recording(self._campus / self._name / name, settings.under(columns.declared)),
                ZoneInfo(settings.timezone),
            )
            feeds[name] = Feed(columns, recording, zone, consent, self._clocks[name], self._gaps[name])
            if name in self._feeds and self._feeds[name].consent == consent:
                feeds[name].heard |= self._feeds[name].heard
            scorers[name] = Scorer(spelt, settings, columns, task)
            if run and (self._name, spelt) in run.places:
                scorers[name].load(run, self._name, recording.recent())
        self._loaded, self.settings, self._feeds, self._scorers = run, settings, feeds, scorers
        normals = {name: one.model.normal for name, one in scorers.items() if one.model and one.model.normal}
        for name, feed in feeds.items():
            task = known.get(key(name))
            trained = kept.recall(run, self._name, task, math.inf) if run and task else Memory()
            self.episodes.follow(name, settings, trained, is_worn=feed.is_personal or bool(task and reads_bodies(task)))
        self._metrics.models.inc(run is not None)
        for name, scorer in scorers.items():
            if not scorer.model:
                _log.info("%s: recording. %s has no model for it in %s yet.", name, self._run, self._name)
            elif name not in normals:
                _log.info("%s: recording and predicting.", name)
            elif not normals[name].days:
                _log.warning("%s: scoring, but it was trained without times, so its budget counts readings.", name)
            else:
                _log.info("%s: scoring, from %.3g days of history.", name, normals[name].days)

    def _judge(self, task: str, batch: Batch, now: float) -> None:
        try:
            with _JUDGING:
                table, scored = self._scorers[task].judge(batch)
        except Exception:  # or the message would come back and stop every restart; the error's text may quote a row
            self._metrics.failures.labels(task).inc(len(batch))
            if task not in self._failing:
                _log.warning("%s: some readings cannot be scored. `homeroom score` on the campus will say why.", task)
            self._failing.add(task)
            return
        if scored is not None:
            self._metrics.scored.labels(task).inc(len(scored))
            if self._scores:
                append(
                    self._scores,
                    scored.select(pl.lit(task).alias("task"), pl.all().exclude("task")).write_ndjson().encode(),
                )
        model, judged = self._scorers[task].model, None
        if scored is not None and model and model.normal and self._loaded:
            judged = budget.judged(scored, model.normal, self.settings, self._loaded.manifest.campus, self._name)
        if (worn := self._feeds[task].is_personal or reads_bodies(table.task)) != self.episodes.is_worn(task):
            self.episodes.follow(task, self.settings, Memory(), is_worn=worn)
        self.episodes.take(task, table, judged, now)

    def _announce(self, now: float) -> None:
        for task, gaps in self._gaps.items():
            for gap in gaps.take():
                self.episodes.add_gap(task, *gap)
                _log.warning("%s: there is a gap of %.0f s in its readings. %s", task, gap.end - gap.start, _KEEP)
        for event, episode in self.episodes.save(now):
            if event == "start":
                self._metrics.episodes.labels(episode.task, episode.kind).inc()
            said = {"start": f"began: {episode.reason}.", "worse": f"got worse: {episode.reason}.", "end": "ended."}
            _log.info("%s: episode %s %s", episode.task, episode.id, said[event])
        self._metrics.open.set(len(self.episodes))
