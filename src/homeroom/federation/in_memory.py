"""Training that keeps no ledger and writes nothing, for estimators and experiments."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from homeroom.campus.schema import Task
from homeroom.campus.table import Tables
from homeroom.federation.driver import begin, drive
from homeroom.federation.progress import Progress
from homeroom.federation.recipe import Recipe
from homeroom.federation.rows import gather_batches
from homeroom.federation.transport import SideBySide
from homeroom.privacy.gate import Gate
from homeroom.privacy.noise import Generator
from homeroom.privacy.units import units_of


@dataclass(frozen=True)
class InMemory:
    recipe: Recipe
    roster: Mapping[str, str] | None = None
    generator: Generator | None = None

    def gate(self, tables: Tables) -> Gate:
        return Gate(self.recipe.plan(_tasks(tables), len(tables)), generator=self.generator)

    def steps(self, tables: Tables, gate: Gate | None = None) -> Iterator[Progress]:
        recipe, gate = self.recipe, gate or self.gate(tables)
        rows = gather_batches(tables, units_of(tables, self.roster) if recipe.privacy else None)
        return drive(recipe, _tasks(tables), gate.plan, SideBySide(recipe, rows, gate))

    def run(self, tables: Tables, gate: Gate | None = None) -> Progress:
        return next(iter(deque(self.steps(tables, gate), maxlen=1)), begin({}, len(tables)))


def _tasks(tables: Tables) -> list[Task]:
    holders = {name: own for own in tables.values() for name in own}
    return [holders[name][name].task for name in sorted(holders)]
