"""The network's loss on each row. It works on NumPy and JAX arrays alike."""

from typing import Any, NamedTuple

import numpy as np

from homeroom.experts.network.architecture import Shape
from homeroom.federation.fairness import REGIMES
from homeroom.models.softmax import log_softmax

_REGIME_WEIGHT = 0.04
_HUBER = 2  # the error beyond which its loss grows linearly


class Batch(NamedTuple):
    """Rows to learn from. A row teaches either the label head or, corrupted, the regime and denoising heads."""

    x: Any  # (rows, inputs)
    targets: Any  # (rows, outputs): the one-hot label or its value, the one-hot regime, the corruption
    present: Any  # (rows, columns) whether each reading is
    supervised: Any  # (rows,) the label's weight; 0 for a row that teaches the other heads


def losses(shape: Shape, outputs: Any, batch: Batch) -> Any:
    """(rows,)"""
    label, regime, corruption = shape.split(outputs)
    true_label, true_regime, true_corruption = shape.split(batch.targets)
    supervised = _cross_entropy(label, true_label) if shape.labels > 1 else _huber(label - true_label)
    denoising = _huber((corruption - true_corruption) * batch.present) if shape.denoises else 0
    unsupervised = _REGIME_WEIGHT * _cross_entropy(regime, true_regime) + denoising / max(shape.columns, 1) ** 0.5
    return batch.supervised * supervised + (batch.supervised <= 0) * unsupervised


def slopes(shape: Shape, outputs: np.ndarray, batch: Batch) -> np.ndarray:
    """The derivatives of `losses` by these outputs. Where every row has a label, that head's are enough."""
    # NumPy is slow along a short axis, unless the rows lie next to each other in memory.
    errors, unsupervised = np.array(outputs, order="F"), (batch.supervised <= 0)[:, None]
    label, regime, corruption = shape.split(errors)
    for logits in (label, regime)[shape.labels < 2 :]:
        logits[:] = np.exp(log_softmax(logits)) if logits.size else 0
    errors -= batch.targets[:, : errors.shape[1]]
    label[:] = label.clip(-_HUBER, _HUBER) * batch.supervised[:, None]
    regime *= np.float32(_REGIME_WEIGHT) * unsupervised
    if corruption.size:
        corruption[:] = corruption.clip(-_HUBER, _HUBER) * (batch.present & unsupervised) / max(shape.columns, 1) ** 0.5
    return errors


def relative_losses(shape: Shape, outputs: np.ndarray, batch: Batch) -> np.ndarray:
    """(rows,) unweighted losses, over what a constant predictor of zeros is expected to lose."""
    label = np.log(shape.labels) if shape.labels > 1 else 0.5
    others = _REGIME_WEIGHT * np.log(REGIMES) + shape.denoises * shape.columns**0.5 / 2
    return losses(shape, outputs, batch) / np.where(batch.supervised > 0, batch.supervised * label, others)


def _cross_entropy(logits: Any, one_hot: Any) -> Any:
    return -(log_softmax(logits) * one_hot).sum(axis=1)


def _huber(errors: Any) -> Any:
    inside = errors.clip(-_HUBER, _HUBER)
    return (inside * (errors - inside / 2)).sum(axis=1)
