"""The multi-task network: a trunk that all tasks share, and each task's adapter and heads.

Everything here works on NumPy and JAX arrays alike, so that nothing needs a compilation.
"""

from typing import Any, NamedTuple

import numpy as np

from homeroom.models import encoding

HIDDEN = 64
REGIMES = 8
BLUR = 0.5  # the unit of the noise that the denoising head learns to find, in standardised units
_SKIP = 2.5
_REGIME_WEIGHT = 0.04


class Layers(NamedTuple):
    adapter: Any  # (inputs, hidden)
    trunk: Any  # (hidden, hidden)
    heads: Any  # (hidden, labels + REGIMES + denoised columns)
    skip: Any  # (inputs, outputs that also see the inputs)


class Shape(NamedTuple):
    columns: int
    slots: int  # one-hot width of the categories
    labels: int  # classes; 1 for regression; 0 without a label
    denoises: bool
    hidden: int = HIDDEN  # with 0, every head is linear in the inputs

    @property
    def outputs(self) -> int:
        return self.labels + REGIMES + self.columns * self.denoises


class Batch(NamedTuple):
    """Rows to learn from. A row teaches either the label head or, blurred, the regime and denoising heads."""

    z: Any  # (rows, columns), with the blur added
    categories: Any  # (rows, slots)
    targets: Any  # (rows, outputs): the one-hot label or its value, the one-hot regime, the blur over BLUR
    supervised: Any  # (rows,) the label's weight; 0 for a row that teaches the other heads


def start(shape: Shape, rng: np.random.Generator) -> Layers:
    inputs, hidden = encoding.width(shape.columns, shape.slots), shape.hidden
    spread = max(hidden, 1) ** -0.5
    layers = Layers(
        adapter=rng.standard_normal((inputs, hidden)) * 1.4 * spread,
        trunk=rng.standard_normal((hidden, hidden)) * 0.5 * spread,
        heads=np.zeros((hidden, shape.outputs)),
        skip=np.zeros((inputs, shape.labels if hidden else shape.outputs)),
    )
    return Layers(*(layer.astype(np.float32) for layer in layers))


def forward(layers: Layers, x: Any) -> tuple[Any, Layers]:
    """(rows, outputs), and what went into each layer."""
    xp = x.__array_namespace__()
    adapted = xp.maximum(_product(x, layers.adapter), 0)
    latent = adapted + xp.maximum(_product(adapted, layers.trunk), 0)
    outputs = _product(latent, layers.heads)
    if direct := layers.skip.shape[1]:
        outputs = _joined([outputs[:, :direct] + _SKIP * _product(x, layers.skip), outputs[:, direct:]])
    return outputs, Layers(x, adapted, latent, x)


def backward(shape: Shape, layers: Layers, x: Any, batch: Batch) -> tuple[Layers, Layers]:
    """What went into each layer, and the slope of each row's loss along what came out of it."""
    outputs, seen = forward(layers, x)
    heads = _slopes(shape, outputs, batch)
    latent = _product(heads, layers.heads.T)
    trunk = latent * (seen.heads > seen.trunk)
    adapter = (latent + _product(trunk, layers.trunk.T)) * (seen.trunk > 0)
    return seen, Layers(adapter, trunk, heads, _SKIP * heads[:, : layers.skip.shape[1]])


def _product(rows: Any, weights: Any) -> Any:
    """`rows @ weights`, with each column in one piece of memory. NumPy is slow along a short last axis."""
    return (weights.T @ rows.T).T


def _joined(parts: list[Any]) -> Any:
    return parts[0].__array_namespace__().concat([part.T for part in parts]).T


def shifted(layers: Layers, by: np.ndarray) -> Layers:
    """With (labels,) added to the label head's outputs."""
    skip = layers.skip.copy()
    skip[-1, : len(by)] += by / (_SKIP * encoding.CONSTANT)
    return layers._replace(skip=skip)


def split(shape: Shape, outputs: Any) -> tuple[Any, Any, Any]:
    """The columns of the label head, the regime head and the denoising head."""
    first, second = shape.labels, shape.labels + REGIMES
    return outputs[:, :first], outputs[:, first:second], outputs[:, second:]


def losses(shape: Shape, outputs: Any, batch: Batch) -> Any:
    """(rows,) each row's loss."""
    xp = outputs.__array_namespace__()
    label, regime, blur = split(shape, outputs)
    true_label, true_regime, true_blur = split(shape, batch.targets)
    supervised = _cross_entropy(label, true_label) if shape.labels > 1 else _huber(label - true_label)
    denoising = _huber(xp.where(xp.isnan(batch.z), 0, blur - true_blur)) if shape.denoises else 0
    unsupervised = _REGIME_WEIGHT * _cross_entropy(regime, true_regime) + denoising / max(shape.columns, 1) ** 0.5
    return xp.where(batch.supervised > 0, batch.supervised * supervised, unsupervised)


def _slopes(shape: Shape, outputs: Any, batch: Batch) -> Any:
    """(rows, outputs) the derivatives of `losses`."""
    xp = outputs.__array_namespace__()
    label, regime, blur = split(shape, outputs)
    true_label, true_regime, true_blur = split(shape, batch.targets)
    weight, rest = batch.supervised[:, None], batch.supervised[:, None] <= 0
    parts = [
        weight * (xp.exp(log_softmax(label)) - true_label if shape.labels > 1 else (label - true_label).clip(-2, 2)),
        rest * (_REGIME_WEIGHT * (xp.exp(log_softmax(regime)) - true_regime)),
    ]
    if shape.denoises:
        parts.append((rest & ~xp.isnan(batch.z)) * (blur - true_blur).clip(-2, 2) / max(shape.columns, 1) ** 0.5)
    return _joined(parts)


def relative_losses(shape: Shape, outputs: np.ndarray, batch: Batch) -> np.ndarray:
    """(rows,) unweighted losses, over what a constant predictor of zeros is expected to lose."""
    label = np.log(shape.labels) if shape.labels > 1 else 0.5
    others = _REGIME_WEIGHT * np.log(REGIMES) + shape.denoises * shape.columns**0.5 / 2
    return losses(shape, outputs, batch) / np.where(batch.supervised > 0, batch.supervised * label, others)


def log_softmax(logits: Any) -> Any:
    xp = logits.__array_namespace__()
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))


def _cross_entropy(logits: Any, one_hot: Any) -> Any:
    return -(log_softmax(logits) * one_hot).sum(axis=1)


def _huber(errors: Any) -> Any:
    inside = errors.clip(-2, 2)
    return (inside * (errors - inside / 2)).sum(axis=1)
