"""Running the federation in memory, with no ledger and no run folder, and watching its gate."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import cast

from homeroom.campus.schema import Task
from homeroom.campus.table import Table
from homeroom.federation.driver import drive
from homeroom.federation.progress import Progress
from homeroom.federation.recipe import Recipe
from homeroom.federation.rows import gather_campus
from homeroom.federation.transport import SideBySide
from homeroom.models.sums import Sums
from homeroom.privacy.gate import Clipper, Gate
from homeroom.privacy.noise import Generator
from homeroom.privacy.plan import Plan
from homeroom.privacy.units import share_out

Tables = Mapping[str, Mapping[str, Table]]
Contribute = Callable[[Clipper], Sums]


@dataclass(frozen=True)
class Passage:
    """One release. Each list has a sum for each room if they go apart, else the one total."""

    release: str
    apart: bool
    clean: list[Sums]
    sent: list[Sums]


@dataclass
class Tap:
    """Stands where the gate does, and keeps what went into it and what came out.

    Given another campus's passages to `replay`, it sends those, so that both campuses have one public state.
    """

    gate: Gate
    replay: list[Passage] | None = None
    passages: list[Passage] = field(default_factory=list)

    @property
    def plan(self) -> Plan:
        return self.gate.plan

    def summed(self, release: str, rooms: int, contribute: Contribute) -> Sums:
        clean: list[Sums] = []
        return self._pass(release, False, clean, [self.gate.summed(release, rooms, _kept(contribute, clean))])[0]

    def apart(self, release: str, contributions: list[Contribute]) -> list[Sums]:
        clean: list[Sums] = []
        return self._pass(release, True, clean, self.gate.apart(release, [_kept(one, clean) for one in contributions]))

    def _pass(self, release: str, apart: bool, clean: list[Sums], sent: list[Sums]) -> list[Sums]:
        if self.replay and len(self.passages) < len(self.replay):
            other = self.replay[len(self.passages)].sent
            sent = other if shapes(other) == shapes(sent) else sent
        self.passages.append(Passage(release, apart, clean, sent))
        return sent


def _kept(contribute: Contribute, clean: list[Sums]) -> Contribute:
    def keeping(clip: Clipper) -> Sums:
        clean.append(contribute(clip))
        return clean[-1]

    return keeping


def shapes(sums: list[Sums]) -> list[dict[str, tuple[int, ...]]]:
    return [{name: value.shape for name, value in part.items()} for part in sums]


@dataclass(frozen=True)
class Trial:
    """How a campus would be trained."""

    recipe: Recipe
    roster: Mapping[str, str] | None = None
    generator: Generator | None = None

    def gate(self, tables: Tables) -> Gate:
        return Gate(self.recipe.plan(_tasks(tables), len(tables)), generator=self.generator)

    def steps(self, tables: Tables, gate: Gate | Tap) -> Iterator[Progress]:
        recipe, tasks = self.recipe, _tasks(tables)
        rows = gather_campus(tables, share_out(tables, self.roster) if recipe.privacy else None)
        return drive(recipe, tasks, gate.plan, SideBySide(rows, cast(Gate, gate)))

    def run(self, tables: Tables) -> Progress:
        return deque(self.steps(tables, self.gate(tables)), maxlen=1)[0]


def _tasks(tables: Tables) -> list[Task]:
    found = {name: table.task for own in tables.values() for name, table in own.items()}
    return [found[name] for name in sorted(found)]
