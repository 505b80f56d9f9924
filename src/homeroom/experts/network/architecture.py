"""What a network is, and the paper's: a trunk that all tasks share, and each task's adapter and heads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from homeroom import extensions
from homeroom.federation.fairness import REGIMES
from homeroom.models import encoding

Parameters = dict[str, np.ndarray]
HIDDEN = 64
_SKIP = 2.5  # the gain of the path that skips the hidden layers


class Shape(NamedTuple):
    columns: int
    slots: int  # one-hot width of the categories and the clock
    labels: int  # classes; 1 for regression; 0 without a label
    denoises: bool
    hidden: int = HIDDEN  # the width that the data can bear; 0 where only a linear model can be learnt

    @property
    def inputs(self) -> int:
        return encoding.width(self.columns, self.slots)

    @property
    def outputs(self) -> int:
        return self.labels + REGIMES + self.columns * self.denoises

    def split(self, outputs: Any) -> tuple[Any, Any, Any]:
        """The columns of the label head, the regime head and the denoising head."""
        return outputs[:, : self.labels], outputs[:, self.labels :][:, :REGIMES], outputs[:, self.labels + REGIMES :]


class Linear(NamedTuple):
    """Where `matrix` is its only parameter, a network is `gain * x @ matrix`."""

    matrix: str
    gain: float


@dataclass(frozen=True)
class Network:
    """`apply` maps parameters and (rows, `Shape.inputs`) to (rows, `Shape.outputs`). JAX differentiates it."""

    start: Callable[[Shape, np.random.Generator], Mapping[str, Any]]
    apply: Callable[[Mapping[str, Any], Any], Any]
    dense: tuple[str, ...] = ()  # matrices used once, as `x @ w`; rows' gradients for them are never formed
    common: tuple[str, ...] = ()  # parameters that all tasks share
    latent: Callable[[Mapping[str, Any], Any], Any] | None = None  # what "heads" multiplies; rooms then refit those
    linear: Linear | None = None


def _start(shape: Shape, rng: np.random.Generator) -> Parameters:
    if not shape.hidden:
        return {"skip": np.zeros((shape.inputs, shape.outputs))}
    layers = {
        "trunk": rng.standard_normal((shape.hidden, shape.hidden)) * 0.5 / shape.hidden**0.5,
        "adapter": rng.standard_normal((shape.inputs, shape.hidden)) * 1.4 / shape.hidden**0.5,
        "heads": np.zeros((shape.hidden, shape.outputs)),
    }
    return layers | ({"skip": np.zeros((shape.inputs, shape.labels))} if shape.labels else {})


def _latent(layers: Mapping[str, Any], x: Any) -> Any:
    adapted = _relu(x @ layers["adapter"])
    return adapted + _relu(adapted @ layers["trunk"])


def _relu(x: Any) -> Any:
    return x * (x > 0)


def _apply(layers: Mapping[str, Any], x: Any) -> Any:
    """On NumPy arrays too, so that scoring needs no JAX."""
    if "heads" not in layers:
        return _SKIP * (x @ layers["skip"])
    outputs = _latent(layers, x) @ layers["heads"]
    if "skip" not in layers:
        return outputs
    direct = _SKIP * (x @ layers["skip"])
    labels = direct.shape[1]
    return x.__array_namespace__().concat([outputs[:, :labels] + direct, outputs[:, labels:]], axis=1)


NETWORKS = {
    "paper": Network(_start, _apply, ("adapter", "trunk", "heads", "skip"), ("trunk",), _latent, Linear("skip", _SKIP))
}


def find(name: str) -> Network:
    return extensions.find(name, NETWORKS, Network)
