"""What the coordinator knows and tells the rooms. It comes from the schema and from releases alone."""

from dataclasses import dataclass

import numpy as np

from homeroom.federation import fairness
from homeroom.federation.fairness import Weights
from homeroom.models.network import Layers
from homeroom.models.task_model import TaskModel

_HALF_PACE = 8000  # units, for each unit of noise, at which the hidden layers learn at half their pace


@dataclass(frozen=True)
class Public:
    models: dict[str, TaskModel]  # the tasks still being learnt together
    tasks: Weights  # α, in the order of `models`
    rooms: dict[str, Weights]  # p, for each task
    groups: dict[str, Weights]  # F, for each task
    fairness: float  # λ
    ascends: bool  # whether losses move the weights
    sample: int  # the rows of a task that a release needs
    draw: int = 0  # counts releases, so that each samples and blurs afresh
    noise: float = 0.0  # on a sum with the whole budget, where the coordinator takes the steps

    def rate(self, task: str) -> float:
        """The share of a task's rows in a sample. It comes from the noisy count, never the true one."""
        return min(1.0, self.sample / self.models[task].bins.count)

    def paces(self, task: str) -> Layers:
        """Each layer's part of a row's bound, and of a step.

        Hidden layers gain less from a few noisy rows than the noise costs them, so the direct path then does the most.
        Without noise all are 1.
        """
        count = self.models[task].bins.count
        hidden = count / (count + _HALF_PACE * self.noise)
        return Layers(adapter=hidden, trunk=hidden, heads=1.0, skip=2 - hidden**4)

    def row_weights(self, task: str) -> np.ndarray:
        return fairness.row_weights(self.rooms[task], self.groups[task], self.fairness)

    def gradient_scales(self) -> dict[str, float]:
        """For each task, what turns its sum, whose greatest row weight is 1, into T α_t times its mean gradient."""
        return {
            task: float(ratio * self.row_weights(task).max() / max(model.bins.count * self.rate(task), 1))
            for (task, model), ratio in zip(self.models.items(), self.tasks.ratios, strict=True)
        }
