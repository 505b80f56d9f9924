"""From the settings to the exact sequence of releases and their budgets."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from homeroom import extensions
from homeroom.campus.schema import Task
from homeroom.campus.settings import PrivacySettings, TrainingSettings
from homeroom.errors import HomeroomError
from homeroom.federation.columns import BINS, COUNTS
from homeroom.federation.methods import METHODS, Method
from homeroom.federation.release import Release, Sharing
from homeroom.models import bins
from homeroom.privacy.plan import Plan, make_plan


class Turn(NamedTuple):
    expert: str  # whose release it is; empty for those that make the encoder
    release: Release


@dataclass(frozen=True)
class Recipe:
    training: TrainingSettings
    privacy: PrivacySettings | None
    experts: Mapping[str, Sharing]

    def __post_init__(self) -> None:
        method, topology = self.training.method, self.training.topology
        if topology != "star" and not self.method.graphs:
            raise HomeroomError(f"The {topology} topology works with p-admm and admm, not {method}. Use the star.")
        if self.method.pools and self.privacy:
            raise HomeroomError(
                f"The {method} method gathers every room's rows, so it cannot be private. Add --no-privacy."
            )
        if self.training.filter_updates and not self.method.filters:
            raise HomeroomError(f"training.filter_updates works with ditto, not {method}. Remove it.")

    @cached_property
    def method(self) -> Method:
        return extensions.find(self.training.method, METHODS, Method)

    @property
    def local_steps(self) -> int:
        return self.training.local_steps or (1 if self._has_server else 5)

    @property
    def one_point(self) -> bool:
        """Whether rooms send only sums at the common model."""
        return self._has_server and self.local_steps == 1

    @property
    def _has_server(self) -> bool:
        return self.training.topology == "star" and self.method.server is not None and not self.training.filter_updates

    @property
    def rounds(self) -> int:
        if not self.one_point:
            return self.training.rounds or (15 if self.privacy else 60)
        return self.training.rounds or (30 if self.privacy else 200)

    @property
    def sample(self) -> int:
        """The rows of a task that a release needs. More would cost time and, beside the noise, change little."""
        return 480 if not self.method.shares else 8192 if self.privacy else 4096

    @property
    def momentum(self) -> float:
        """A private run has few rounds, and must not overshoot in them."""
        return self.method.momentum * (0.7 if self.privacy and self.one_point else 0.85)

    @property
    def fairness(self) -> float:
        """λ."""
        return self.training.fairness * self.method.fair

    @property
    def pull(self) -> float:
        """How strongly a room's own model is held to the common one."""
        return self.training.penalty or self.method.pull or 0.0

    def may_send(self, task: Task) -> bool:
        """A task that is kept in its rooms has no part in a private run, not even in how its budget is divided."""
        return bool(task.feature_names) and not (self.privacy and task.unit == "kept")

    def serving(self, task: Task) -> list[str]:
        """The experts that are learnt together for this task."""
        return [name for name, one in self.experts.items() if self.may_send(task) and one.serves(task, self)]

    def shares(self, task: Task) -> bool:
        return bool(self.serving(task))

    def is_personal(self, task: Task) -> bool:
        return self.privacy is not None and task.unit == "person"

    def noise(self, task: Task, tasks: Collection[Task], plan: Plan) -> float:
        """On a count of the task's units that has the whole budget. A person's tasks divide one bound."""
        return plan.least_noise * (sum(map(self.is_personal, tasks)) ** 0.5 if self.is_personal(task) else 1)

    @cached_property
    def turns(self) -> dict[str, Turn]:
        """Every release that a run can make, by name."""
        turns = [turn for own in self._schedules.values() for turn in own]
        found = {turn.release.name: turn for turn in turns}
        for expert, release in turns:
            if found[release.name].expert != expert:
                raise HomeroomError(f"Two experts have a release called {release.name!r}. Choose one of them.")
            if release.unbounded and self.privacy:
                raise HomeroomError(f"The sums of {release.name!r} cannot be clipped, so cannot be private.")
        return found

    @cached_property
    def _schedules(self) -> dict[str, list[Turn]]:
        schedules = {"": [COUNTS] * bool(self.privacy) + [BINS] * bins.ZOOMS}
        schedules |= {name: list(one.schedule(self)) for name, one in self.experts.items()}
        return {name: [Turn(name, release) for release in own] for name, own in schedules.items()}

    def schedule(self, tasks: Collection[Task]) -> list[str]:
        """The run's steps in order, by the names of their releases."""
        wanted = {name for task in tasks for name in self._shares_of(task)}
        return [turn.release.name for own in self._schedules.values() for turn in own if turn.release.name in wanted]

    def _shares_of(self, task: Task) -> dict[str, float]:
        """How this task would divide the budget."""
        experts = ["", *serving] if (serving := self.serving(task)) else []
        shares = {name: turn.release.share_of(task) for name, turn in self.turns.items() if turn.expert in experts}
        return {name: share / sum(shares.values()) for name, share in shares.items() if share}

    def plan(self, tasks: Collection[Task], rooms: int) -> Plan:
        """A campus gets the mean of the shares that its tasks would choose."""
        shares = defaultdict[str, float](float)
        for name, share in (item for task in tasks for item in self._shares_of(task).items()):
            shares[name] += share
        steps = Counter(self.schedule(tasks))
        wanted = {name: (count * self.turns[name].release.times, shares[name]) for name, count in steps.items()}
        return make_plan(self.privacy, wanted, rooms, one_point=self.one_point)

    def digest(self, tasks: Collection[Task], rooms: int) -> str:
        """A room's share of the noise is right only if all parties plan alike. They compare this."""
        plan, sent = self.plan(tasks, rooms), sorted(filter(self.shares, tasks), key=lambda task: task.name)
        noises = [
            (name, f"{plan.deviation(name):.9g} {plan.noise(name):.9g}", release.bound, release.rows, release.apart)
            for name in self.schedule(tasks)
            for release in [self.turns[name].release]
        ]
        layouts = [(task.name, task.layout, self.serving(task)) for task in sent]
        return hashlib.sha256(repr((noises, layouts, self.sample)).encode()).hexdigest()
