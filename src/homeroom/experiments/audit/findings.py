"""`audit`: run every attack on a campus, and gather what they found."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
from scipy.special import ndtr

from homeroom.api.options import Given
from homeroom.api.stages import Observer, unobserved
from homeroom.api.training import preview
from homeroom.campus.loading import Campus, Source
from homeroom.campus.names import key
from homeroom.cores import one_blas_thread
from homeroom.errors import HomeroomError
from homeroom.experiments.audit import membership, neighbours
from homeroom.experiments.audit.canaries import pooled
from homeroom.experiments.audit.membership import Attack
from homeroom.experiments.audit.reading import Reading, check_reading
from homeroom.experiments.audit.reconstruction import Reconstruction, reconstruct
from homeroom.experiments.audit.transcript import CANARY, Transcript
from homeroom.experts.network.objective import EXPERT
from homeroom.federation.in_memory import InMemory
from homeroom.privacy.accounting import cost_of
from homeroom.privacy.gate import Gate
from homeroom.privacy.noise import Generator
from homeroom.scoring.judges import Room


@dataclass(frozen=True)
class Exposure:
    """What one kind of release gave away of the canary that it hid worst."""

    release: str
    times: int
    shift: float  # the most that a canary moved it, where the guarantee allows 1
    side_door: bool
    epsilon: float


@dataclass(frozen=True)
class Bound:
    epsilon: float  # proved by all releases together
    without_noise: float
    releases: list[Exposure]


@dataclass(frozen=True)
class Membership:
    task: str
    target: str
    suspects: int
    plain: Attack | None  # None where suspects are too few
    private: Attack | None  # also where the task gets no shared model


@dataclass(frozen=True)
class Findings:
    epsilon: float
    delta: float
    reading: list[Reading]
    bound: Bound
    unshared: list[str]  # tasks that release only their counts, having too few units for the noise
    membership: list[Membership]
    reconstructions: list[Reconstruction]
    public: dict[str, list[str]]  # for each task, what the schema shows that no setting declared

    @property
    def greatest_auc(self) -> float:
        """That any attack on one unit can have under the stated guarantee."""
        return float(ndtr(np.sqrt(cost_of(self.epsilon, self.delta) / 2)))

    @property
    def failures(self) -> list[str]:
        found = [f"The attack proves ε ≥ {self.bound.epsilon:.2f}, above the stated {self.epsilon:g}."]
        found *= self.bound.epsilon > self.epsilon
        for read in (read for read in self.reading if read.faults):
            found.append(f"In {read.task} ({read.layout}), one unit changed others' rows with {read.faults[0]}.")
        for one in self.bound.releases:
            if one.side_door:
                found.append(f"One unit changed the outcome of `{one.release}` other than through a noisy sum.")
            if one.shift > 1:
                found.append(f"One unit moved `{one.release}` by {one.shift:.5g}, where the noise allows for 1.")
        return found + [
            f"The model of {one.task} shows which {one.target} it was trained on more than ε allows."
            for one in self.membership
            if one.private and one.private.auc.low > self.greatest_auc
        ]


def audit(
    campus: Source,
    *,
    settings: Given = None,
    epsilon: float | None = None,
    seed: int = 0,
    generator: Generator | None = None,
    observe: Observer = unobserved,
) -> Findings:
    """Attack what `train` would release. Nothing is written or charged. `seed` chooses suspects and canaries."""
    job = preview(campus, Path(), settings=settings, epsilon=epsilon)
    if job.plan.privacy is None:
        raise HomeroomError("With these settings nothing leaves a room, so there is nothing to audit.")
    sent = [name for name, task in job.campus.schema.tasks.items() if job.recipe.may_send(task)]
    files = Transcript(campus, job.campus, sent)
    tables = files.tables
    private, rng = InMemory(job.recipe, job.campus.roster, generator), np.random.default_rng(seed)
    plain, done = replace(private, recipe=replace(job.recipe, privacy=None)), count(1)

    def step() -> None:
        observe("Attacking", next(done), 6)

    with one_blas_thread():
        reading = check_reading(files)
        step()
        bound, shared = bound_epsilon(private, files)
        step()
        split, runs = membership.split(tables, rng), []
        for trial, chosen in ((plain, split.reference), (plain, split.trained), (private, split.trained)):
            runs.append(trial.run(chosen))
            step()
        reference, exposed, guarded = (run.models for run in runs)
        attacks = [
            Membership(
                one.task,
                one.target,
                len(np.unique(one.units)),
                *(
                    membership.attack(one, models[one.task], reference[one.task], known, rng)
                    if one.task in models
                    else None
                    for models in (exposed, guarded)
                ),
            )
            for one in split.suspects
            if one.task in reference
            for known in [Room(pooled(split.reference, one.task), job.campus.settings)]
        ]
        reconstructions = [
            reconstruct(
                runs[0].public,
                max((own[name] for own in tables.values() if name in own), key=len),
                job.recipe,
                len(tables),
                generator,
                rng,
            )
            for name, model in reference.items()
            if EXPERT in model.states and model.encoder.task.numbers
        ]
        step()
    return Findings(
        job.plan.privacy.epsilon,
        job.plan.privacy.delta,
        reading,
        bound,
        [name for name in sent if name not in shared],
        attacks,
        [one for one in reconstructions if one.truth.size],
        _undeclared(job.campus),
    )


def bound_epsilon(trial: InMemory, files: Transcript) -> tuple[Bound, list[str]]:
    """From a canary person, and a canary row for each kind of task. Also the tasks that get a shared model."""
    assert trial.recipe.privacy is not None
    tables = files.tables
    first, delta = neighbours.record(trial, tables), trial.recipe.privacy.delta
    tasks = {name: table.task for own in tables.values() for name, table in own.items()}
    # A task that is learnt together makes more releases, so it stands for its kind.
    by_row = sorted(
        (task for task in tasks.values() if task.unit == "row"), key=lambda task: task.name in first.last.models
    )
    units = [[name] for name in {(task.kind, task.label is None): task.name for task in by_row}.values()]
    units += filter(None, [[name for name, task in tasks.items() if task.unit == "person"]])
    comparisons = [
        neighbours.compare(
            replace(trial, roster={**(trial.roster or {}), CANARY: files.home_of(names)}),
            first,
            files.with_worst_unit(names),
        )
        for names in units
    ]

    def proved(said: np.ndarray) -> float:
        return neighbours.lower_bound(said, delta, len(units))

    together, bare, alone = [], [], defaultdict[str, list[float]](list)
    for comparison in comparisons:
        gate = trial.gate(tables)
        evidence = neighbours.evidence(comparison, gate)
        together.append(proved(np.sum([*evidence.values()], axis=0)))
        bare.append(
            proved(np.sum([*neighbours.evidence(comparison, Gate(replace(gate.plan, privacy=None))).values()], axis=0))
        )
        for release, said in evidence.items():
            alone[release].append(proved(said))
    releases = [
        Exposure(
            release,
            sum(passage.release == release for passage in first.passages),
            max((s.length for one in comparisons for s in one.shifts if s.release == release), default=0.0),
            any(one.side_door == release for one in comparisons),
            max(bounds),
        )
        for release, bounds in alone.items()
    ]
    return Bound(max(together), max(bare), releases), list(first.last.models)


def _undeclared(campus: Campus) -> dict[str, list[str]]:
    found = {}
    for name, task in campus.schema.tasks.items():
        if task.unit == "kept":
            continue
        declared = campus.settings.tasks[name].columns if name in campus.settings.tasks else {}
        typed = {key(column) for column, told in declared.items() if told.declared_type}
        columns = [
            f"{one.name} ({one.type}{', a known quantity' * bool(one.failed)})"
            for one in task.numbers
            if key(one.name) not in typed
        ]
        found[name] = columns + [f"{one.name} (category)" for one in task.categories if key(one.name) not in typed]
    return {name: columns for name, columns in found.items() if columns}
