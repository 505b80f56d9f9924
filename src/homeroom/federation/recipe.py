"""From the settings to the exact sequence of releases, their budgets and the solver."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from homeroom.campus.schema import Task
from homeroom.campus.settings import PrivacySettings, TrainingSettings
from homeroom.errors import HomeroomError
from homeroom.federation import graphs
from homeroom.federation.admm import GraphAdmm, MeanAdmm, StarAdmm
from homeroom.federation.baselines import Coupled, FedAvg, MeanFedAvg
from homeroom.federation.solver import CommonStep, LocalSteps, Solver
from homeroom.models import bins, boosting, network, trees
from homeroom.models.task_model import TaskModel, has_mixtures
from homeroom.privacy.plan import Plan, make_plan

# The shares of the budget that each kind of task would choose. A campus gets their mean over its tasks.
_SHARES = {
    "unlabelled": {"bins": 0.2, "whole": 0.13, "regimes": 0.09, "mixtures": 0.5, "gradient": 0.05},
    "incidents": {"bins": 0.15, "whole": 0.08, "regimes": 0.05, "mixtures": 0.35, "gradient": 0.34},
    "labelled": {"bins": 0.16, "whole": 0.0, "regimes": 0.01, "mixtures": 0.0, "gradient": 0.8},
}
_LOSS_SHARES = {"group-losses": 0.01, "room-losses": 0.02}
_LOSS_RELEASES = 4
_BY_HEART = 2000  # rows


@dataclass(frozen=True)
class Recipe:
    training: TrainingSettings
    privacy: PrivacySettings | None

    def __post_init__(self) -> None:
        method, topology = self.training.method, self.training.topology
        if topology != "star" and method not in ("p-admm", "admm"):
            raise HomeroomError(f"The {topology} topology works with p-admm and admm, not {method}. Use the star.")
        if method == "pooled" and self.privacy:
            raise HomeroomError(
                "The pooled method gathers every room's rows, so it cannot be private. Add --no-privacy."
            )
        if self.training.filter_updates and method != "ditto":
            raise HomeroomError(f"training.filter_updates works with ditto, not {method}. Remove it.")

    @property
    def local_steps(self) -> int:
        return self.training.local_steps or (1 if self._gathers else 5)

    @property
    def one_point(self) -> bool:
        """Whether rooms send only gradient sums at the common model."""
        return self._gathers and self.local_steps == 1

    @property
    def _gathers(self) -> bool:
        training = self.training
        return training.topology == "star" and training.method != "tmc" and not training.filter_updates

    @property
    def rounds(self) -> int:
        if self.training.rounds:
            return self.training.rounds
        if not self.one_point:
            return 15 if self.privacy else 60
        return 30 if self.privacy else 200

    @property
    def sample(self) -> int:
        """The rows of a task that a release needs. More would cost time and, beside the noise, change little."""
        return 480 if self.training.method == "alone" else 8192 if self.privacy else 4096

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of the mixtures. Several would divide the budget, and a room alone has too few rows for them."""
        several = not self.privacy and self.training.method != "alone" and "mixtures" in self.training.experts
        return (network.REGIMES, 3, 20) if several else (network.REGIMES,)

    @property
    def pull(self) -> float:
        """How strongly ditto and tmc hold a room's own model to the common one."""
        return self.training.penalty or (0.0003 if self.training.method == "tmc" else 0.03)

    def local_step_size(self, tasks: Collection[Task]) -> float:
        """Of a room's plain gradient steps. Long ones pile up noise, and overshoot where a task may be a regression."""
        gentle = self.privacy or any(task.kind == "regression" for task in tasks)
        return self.training.step_size or (0.25 if gentle else 1.0 if self.training.method == "tmc" else 2.0)

    def penalty(self, step_size: float) -> float:
        """ρ. On the star, 1 − `drag` is about the momentum. A graph has none, and needs more to hold rooms together."""
        drag = 0.2 if self.privacy else 0.1 if self.training.topology == "star" else 0.5
        return self.training.penalty or drag / (self.local_steps * step_size)

    def may_send(self, task: Task) -> bool:
        """A task that is kept in its rooms has no part in a private run, not even in how its budget is divided."""
        return bool(task.feature_names) and not (self.privacy and task.unit == "kept")

    def shares(self, task: Task) -> bool:
        """Whether any of the chosen experts is learnt together for this task."""
        experts = self.training.experts
        wanted = "network" in experts or ("mixtures" in experts and has_mixtures(task)) or self.grows_trees(task)
        return wanted and self.may_send(task)

    def grows_trees(self, task: Task) -> bool:
        """Noise would drown a node's few rows, and a room alone has its own forest."""
        wanted = "trees" in self.training.experts and not self.privacy and self.training.method != "alone"
        return wanted and task.label is not None

    def boosts(self, task: Task) -> bool:
        return self.grows_trees(task) and task.kind == "classification"

    def schedule(self, tasks: Collection[Task]) -> list[str]:
        """The run's steps in order. A `gradient` step is a round, and each other step is one release."""
        experts, tasks = self.training.experts, list(filter(self.may_send, tasks))
        if not tasks:
            return []
        mixtures = "mixtures" in experts and any(map(has_mixtures, tasks))
        steps = ["bins"] * bins.ZOOMS
        steps += ["regimes"] * (3 if self.privacy else 5) * (mixtures or "network" in experts)
        steps += (["whole"] * (1 if self.privacy else 3) + ["mixtures"] * (4 if self.privacy else 6)) * mixtures
        steps += ["trees"] * trees.DEPTH * any(map(self.grows_trees, tasks))
        steps += self._network_steps() * ("network" in experts)
        return steps + ["boosting"] * boosting.PASSES * any(map(self.boosts, tasks))

    def _network_steps(self) -> list[str]:
        if not self.privacy and self.training.method != "alone":
            pauses = set(range(0, self.rounds, max(1, self.rounds // 20)))
        elif self.training.method == "p-admm":
            pauses = {self.rounds * (turn + 1) // (_LOSS_RELEASES + 2) for turn in range(_LOSS_RELEASES)}
        else:
            pauses = set()
        return [step for done in range(self.rounds) for step in (*(_LOSS_SHARES if done in pauses else ()), "gradient")]

    def plan(self, tasks: Collection[Task], rooms: int) -> Plan:
        kinds = [
            "labelled" if task.kind != "anomaly" else "incidents" if task.label else "unlabelled"
            for task in filter(self.may_send, tasks)
        ]
        wanted = {
            step: (
                times * (self.local_steps if step == "gradient" else 1),
                _LOSS_SHARES.get(step) or sum(_SHARES[kind].get(step, 0) for kind in kinds) / len(kinds),
            )
            for step, times in Counter(self.schedule(tasks)).items()
        }
        return make_plan(self.privacy, wanted, rooms, one_point=self.one_point)

    @property
    def momentum(self) -> float:
        """A private run has few rounds, and must not overshoot in them."""
        if self.training.method in ("fedavg", "ditto"):
            return 0.0
        return 0.5 if self.privacy and self.one_point else 0.85

    def decay(self, model: TaskModel) -> float:
        """R. Noise and few rounds take its place under privacy. Labels are learnt by heart sooner than a blur is."""
        if self.privacy:
            return 0.0
        least = 0.05 if self.training.method == "alone" else 0.1
        return least if model.task.kind == "anomaly" else min(least + _BY_HEART / model.bins.count, 1.5)

    def common_step(self, paces: np.ndarray | float = 1.0, decay: np.ndarray | float = 0.0) -> CommonStep:
        return CommonStep(paces * (self.training.step_size or (0.07 if self.privacy else 0.04)), self.momentum, decay)

    def solver(self, rooms: int, tasks: Collection[Task], step: CommonStep) -> Solver:
        training = self.training
        averages = training.method in ("fedavg", "fedavgm", "ditto")
        if self.one_point:
            return MeanFedAvg(step) if averages else MeanAdmm(step)
        steps = LocalSteps(rooms, self.local_steps, self.local_step_size(tasks))
        if averages:
            return FedAvg(steps, self.momentum, training.filter_updates)
        if training.method == "tmc":
            return Coupled(steps, self.pull)
        penalty = self.penalty(steps.size)
        if training.topology == "star":
            return StarAdmm(steps, penalty)
        edges = graphs.edges(training.topology, rooms)
        return GraphAdmm(steps, edges, penalty * rooms / max(4 * len(edges), 1))
