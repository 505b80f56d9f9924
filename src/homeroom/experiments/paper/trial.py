"""One method on one campus, in parts that experiments can watch, time and share. Nothing here is published."""

import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from homeroom.api.evaluation import evaluate
from homeroom.api.options import overridden
from homeroom.api.rooms import fit_rooms
from homeroom.api.stages import unobserved
from homeroom.campus.loading import Campus, find_settings, load_campus
from homeroom.campus.table import LABEL
from homeroom.cores import one_blas_thread
from homeroom.experts import recipe_for
from homeroom.federation.driver import drive
from homeroom.federation.in_memory import InMemory
from homeroom.federation.progress import Progress
from homeroom.federation.recipe import Recipe
from homeroom.federation.transport import Transport
from homeroom.privacy.plan import Plan
from homeroom.runs.manifest import Manifest, Protection, outcome
from homeroom.runs.run import Run, Shared


@dataclass(frozen=True)
class Trial:
    campus: Campus  # its settings say how to train
    private: bool = False

    @cached_property
    def recipe(self) -> Recipe:
        return recipe_for(self.campus.settings.training, self.campus.settings.privacy if self.private else None)

    @cached_property
    def plan(self) -> Plan:
        return self.recipe.plan(self.campus.schema.tasks.values(), len(self.campus.tables))

    def steps(self, transport: Transport | None = None) -> Iterator[Progress]:
        """The state after each step of training together. The gate has no ledger, since the model is thrown away."""
        with one_blas_thread():
            if transport:
                yield from drive(self.recipe, self.campus.schema.tasks.values(), self.plan, transport)
            else:
                yield from InMemory(self.recipe, self.campus.roster).steps(self.campus.public_tables)

    def trained(self) -> Progress:
        return deque(self.steps(), maxlen=1)[0]

    @contextmanager
    def scratch_run(self, progress: Progress | None) -> Iterator[Run]:
        """A run with this shared model, whose rooms are yet to be fitted. Without one, each room is alone."""
        tasks, models = self.campus.schema.tasks, progress.models if progress else {}
        protection: Protection = "alone" if progress is None else "private" if self.private else "none"
        manifest = Manifest(
            id="trial",
            started=datetime.now(UTC),
            protection=protection,
            settings=self.campus.settings,
            campus=self.campus.schema,
            **outcome(self.recipe, tasks, models),
        )
        with tempfile.TemporaryDirectory() as folder:
            run = Run(folder, manifest)
            run.save_shared(Shared(models, ()))
            yield run

    def fit(self, run: Run, rooms: Sequence[str]) -> None:
        fit_rooms(run, only(self.campus, rooms), (), unobserved)

    def judged(self, progress: Progress | None, test: Path, budgets: Sequence[float] = ()) -> pl.DataFrame:
        """Fit the rooms that `test` has, and give their `figures`."""
        with self.scratch_run(progress) as run:
            self.fit(run, [room for room in self.campus.tables if (test / room).is_dir()])
            return figures(run, test, budgets)


def figures(run: Run, test: Path, budgets: Sequence[float] = ()) -> pl.DataFrame:
    """A row for each room, task and false-alert budget, which is the campus's own unless others are given."""
    parts = []
    for budget in budgets or [run.manifest.settings.alerts.budget]:
        found = evaluate(run, test, budget=budget)
        share = [
            found.scored.tables[room][task].frame[LABEL].mean() for room, task in found.cells["room", "task"].rows()
        ]
        together = pl.col("task").is_in(run.manifest.together)
        parts.append(found.cells.with_columns(budget=budget, mean_label=pl.Series(share), together=together))
    return pl.concat(parts)


def read(folder: Path) -> Campus:
    return load_campus(folder, find_settings(folder))


def under(campus: Campus, **training: Any) -> Campus:
    """The campus with these training settings."""
    return replace(campus, settings=overridden(campus.settings, training=training))


def only(campus: Campus, rooms: Sequence[str]) -> Campus:
    schema = campus.schema.model_copy(update={"rooms": {room: campus.schema.rooms[room] for room in rooms}})
    return replace(campus, schema=schema, tables={room: campus.tables[room] for room in rooms})
