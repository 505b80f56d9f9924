"""The network as one vector, and its gradients as the solvers want them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

import numpy as np

from homeroom.federation.public import Public
from homeroom.federation.releases import TRUNK, key
from homeroom.federation.solver import LocalSteps, Pull
from homeroom.federation.transport import SideBySide, Transport
from homeroom.models import gradient
from homeroom.models.network import Layers


class Objective:
    """Formula (4) at the public weights. With `fixed_trunk`, the vector holds only the tasks' own layers."""

    def __init__(self, public: Public, transport: Transport, *, fixed_trunk: bool = False) -> None:
        self._public = public
        self._transport = transport
        self._layers = {
            key(task, name): layer
            for task, model in public.models.items()
            for name, layer in zip(Layers._fields, model.layers or (), strict=True)
        }
        self._free = [name for name in self._layers if not (fixed_trunk and name == TRUNK)]
        self._draws = 0

    def vector(self) -> np.ndarray:
        return np.concatenate([self._layers[name].ravel() for name in self._free])

    def spread(self, of_task: Callable[[str], Sequence[float]]) -> np.ndarray:
        """A figure for each number of the vector, from one for each of a task's layers. The trunk takes their mean."""
        figures = defaultdict[str, list[float]](list)
        for task in self._public.models:
            for name, figure in zip(Layers._fields, of_task(task), strict=True):
                figures[key(task, name)].append(figure)
        means = np.array([fmean(figures[name]) for name in self._free], np.float32)
        return np.repeat(means, [self._layers[name].size for name in self._free])

    def at(self, vector: np.ndarray) -> Public:
        """The public state with this vector as its network."""
        layers, rest = dict(self._layers), vector.astype(np.float32, copy=False)
        for name in self._free:
            layers[name], rest = rest[: layers[name].size].reshape(layers[name].shape), rest[layers[name].size :]
        models = {
            task: model.with_layers(Layers(*(layers[key(task, name)] for name in Layers._fields)))
            for task, model in self._public.models.items()
        }
        return replace(self._public, models=models, draw=self._public.draw + self._draws)

    def mean(self, z: np.ndarray) -> np.ndarray:
        self._draws += 1
        sums = self._transport.summed("gradient", self.at(z))
        return np.concatenate([scale * sums[name].ravel() for name, scale in self._scales().items()], dtype=np.float32)

    def descend(self, x: np.ndarray, steps: LocalSteps, pull: Pull) -> np.ndarray:
        from homeroom.federation.engine import Engine  # the default method does without JAX
        from homeroom.federation.lessons import lessons

        assert isinstance(self._transport, SideBySide), "rooms take local steps only in one process"
        public = replace(self._public, draw=self._public.draw + self._draws + 1)
        self._draws += steps.count
        engine = Engine(
            tuple(self._layers[name].shape for name in self._free),
            len(x) * np.array([*self._scales().values()]),
            partial(lessons, public, self._free, self._transport.rows),
            self._transport.gate,
        )
        return engine.descend(x, steps, pull)

    def _scales(self) -> dict[str, float]:
        """For each layer of the vector, what turns its sum over all rooms into its gradient."""
        tasks = self._public.gradient_scales()
        scales = {key(task, name): scale for task, scale in tasks.items() for name in Layers._fields}
        return {name: gradient.SCALE * (max(tasks.values()) if name == TRUNK else scales[name]) for name in self._free}
