"""Prometheus metrics. Their labels are tasks and fixed words, never a device or a topic."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector, start_http_server

from homeroom.errors import HomeroomError


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        counter = partial(Counter, namespace="homeroom", registry=self.registry)
        gauge = partial(Gauge, namespace="homeroom", registry=self.registry)
        self.readings = counter("readings", "Readings, by what became of them.", ["task", "outcome"])
        self.scored = counter("scored", "Readings that a model scored.", ["task"])
        self.failures = counter("scoring_failures", "Readings that were recorded but could not be scored.", ["task"])
        self.episodes = counter("episodes", "Episodes that have started.", ["task", "kind"])
        self.deliveries = counter("deliveries", "Attempts to send an event.", ["destination", "outcome"])
        self.models = counter("model_loads", "Times that a run has been loaded.")
        self.open = gauge("open_episodes", "Episodes that have not ended.")
        self.clocks = gauge("wrong_clocks", "Devices whose times are being corrected.", ["task"])
        self.connected = gauge("connected", "1 while the broker is connected.")
        self.seconds = Histogram(
            "homeroom_batch_seconds", "Time to score and record one batch.", registry=self.registry
        )


@dataclass(frozen=True, eq=False)
class _Rooms:
    rooms: Mapping[str, Metrics]

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for room, own in list(self.rooms.items()):
            for family in own.registry.collect():
                joined = families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                joined.samples += [one._replace(labels=one.labels | {"room": room}) for one in family.samples]
        return families.values()


@contextmanager
def served(address: str | None, metrics: Metrics | Mapping[str, Metrics]) -> Iterator[None]:
    """Answer at `HOST:PORT`, or at `PORT` on loopback, while the block runs. Several rooms' gain a label."""
    if address is None:
        yield
        return
    ProcessCollector(registry=(registry := CollectorRegistry()))
    registry.register(metrics.registry if isinstance(metrics, Metrics) else _Rooms(metrics))
    host, _, port = address.rpartition(":")
    try:
        server, _ = start_http_server(int(port), host.strip("[]") or "127.0.0.1", registry)
    except (OSError, ValueError, OverflowError) as error:
        why = getattr(error, "strerror", "that is no port")
        raise HomeroomError(f"Cannot serve metrics at {address}: {why}. Give --metrics a free port, or off.") from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
