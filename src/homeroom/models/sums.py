"""How a model asks for a sum over rows.

Every model here is fitted from sums of one vector for each row. It hands the vectors' Euclidean norms to `weigh`, and
multiplies each vector by the weight that comes back. Vectors are scaled so that an ordinary row's norm is about 1.
"""

from typing import Any, Protocol

import numpy as np

Sums = dict[str, np.ndarray]


class Weigh(Protocol):
    def __call__(self, norms: Any, /) -> Any:
        """(rows,) weights from (rows,) norms, in NumPy or JAX arrays."""


def tally(slots: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """(width,): the sum of each row's weight into each of its (rows, columns) `slots`."""
    return np.bincount(slots.ravel(), np.repeat(weights, slots.shape[1]), width).astype(float)
