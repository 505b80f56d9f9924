"""All tasks' networks as one vector, and its gradients as the solvers want them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from statistics import fmean

import numpy as np

from homeroom.experts.network.state import TaskNetwork
from homeroom.federation.driver import Total, Training
from homeroom.federation.public import Public
from homeroom.federation.solver import LocalSteps, Pull
from homeroom.federation.transport import row_weights
from homeroom.models.encoder import Encoder

EXPERT, GRADIENT = "network", "gradient"


def usual_norm(encoder: Encoder) -> float:
    """Of a row's gradient. Under noise most are clipped, since a shorter one would waste part of its bound."""
    return 1.0 if encoder.noise else 2.5


class Objective:
    """Formula (4) at the public weights."""

    def __init__(self, public: Public, training: Training) -> None:
        self._public, self._training = public, training
        self._states: dict[str, TaskNetwork] = {
            task: model.states[EXPERT] for task, model in public.models.items() if EXPERT in model.states
        }
        self._places: dict[tuple[str, str], slice] = {}  # of each task's parameters in the vector
        first: dict[tuple[str, str], slice] = {}
        self._size = 0
        for task, state in self._states.items():
            for name, array in state.parameters.items():
                if (owner := ("" if name in state.network.common else task, name)) not in first:
                    first[owner], self._size = slice(self._size, self._size + array.size), self._size + array.size
                self._places[task, name] = first[owner]

    def vector(self) -> np.ndarray:
        found = np.empty(self._size, np.float32)
        for (task, name), place in self._places.items():
            found[place] = self._states[task].parameters[name].ravel()
        return found

    def spread(self, figure: Callable[[Encoder, TaskNetwork], float]) -> np.ndarray:
        """A figure for each number of the vector, from one for each task. Common parameters take their mean."""
        figures, found = defaultdict[int, list[float]](list), np.empty(self._size, np.float32)
        for (task, _), place in self._places.items():
            figures[place.start].append(figure(self._public.models[task].encoder, self._states[task]))
            found[place] = fmean(figures[place.start])
        return found

    def at(self, vector: np.ndarray) -> Public:
        """The public state with this vector as its networks."""
        models, vector = dict(self._public.models), vector.astype(np.float32, copy=False)
        for task, state in self._states.items():
            own = {name: vector[self._places[task, name]].reshape(old.shape) for name, old in state.parameters.items()}
            models[task] = models[task].with_state(EXPERT, replace(state, parameters=own))
        return replace(self._public, models=models)

    def mean(self, z: np.ndarray) -> np.ndarray:
        totals, public = self._training.summed(GRADIENT, self.at(z))
        self._public = replace(self._public, bounds=public.bounds, draw=public.draw + 1)
        return self._gradient(totals)

    def descend(self, x: np.ndarray, steps: LocalSteps, pull: Pull) -> np.ndarray:
        for _ in range(steps.count):
            rooms = self._training.apart(GRADIENT, [self.at(point) for point in x])
            self._public = replace(self._public, draw=self._public.draw + 1)
            gradients = len(x) * np.array([self._gradient(totals) for totals in rooms])
            x = (x - steps.size * (gradients + pull.slope * x + pull.offset)).astype(np.float32)
        return x

    def _gradient(self, totals: Mapping[str, Total]) -> np.ndarray:
        """Each task's sum, with its rows' weights scaled down to at most 1, becomes T α_t times its mean gradient."""
        public, found = self._public, np.zeros(self._size, np.float32)
        ratios = dict(zip(totals, public.tasks.ratios if public.tasks else np.ones(len(totals)), strict=True))
        for task, (known, sums, _) in totals.items():
            _, most = row_weights(self._training.recipe, public, task)
            scale = usual_norm(known.encoder) * ratios[task] * most / max(known.encoder.bins.count * known.rate, 1)
            for name, part in sums.items():
                found[self._places[task, name]] += scale * part.ravel()
        return found
