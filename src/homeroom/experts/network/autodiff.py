"""Each row's gradient, by automatic differentiation. No other module imports JAX."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from homeroom.errors import HomeroomError
from homeroom.experts.network.architecture import Network, Parameters, Shape
from homeroom.experts.network.losses import Batch, losses
from homeroom.models.vectors import Outer, Vectors

CHUNK = 1024  # rows; fewer are padded, so that each task is compiled once


class _Dense:
    """Stands for the matrix in `x @ w`, keeps x, and adds a `shift` of zeros to the product.

    A row's gradient for the matrix is the outer product of its x and its gradient for the shift (Goodfellow 2015).
    """

    def __init__(self, matrix: Any, shift: Any) -> None:
        self._matrix, self._shift = matrix, shift
        self.seen: list[Any] = []

    def __rmatmul__(self, x: Any) -> Any:
        self.seen.append(x.reshape(len(self._matrix)))
        return x @ self._matrix + self._shift


def row_gradients(network: Network, shape: Shape, parameters: Parameters, batch: Batch, scale: float) -> Vectors:
    """Of `scale` times each row's loss."""
    rows = len(batch.x)
    padded = [np.pad(one, [(0, (-rows % CHUNK) if rows else CHUNK)] + [(0, 0)] * (one.ndim - 1)) for one in batch]
    parts = (Batch(*(one[first : first + CHUNK] for one in padded)) for first in range(0, len(padded[0]), CHUNK))
    done = [_compiled(network, shape, parameters, part, scale) for part in parts]
    found, seen = jax.tree.map(lambda *each: np.concatenate(each)[:rows], *done)
    return found | {name: Outer(x, found[name]) for name, x in seen.items()}


@partial(jax.jit, static_argnums=(0, 1))
def _compiled(network: Network, shape: Shape, parameters: Parameters, batch: Batch, scale: float) -> Any:
    def loss(free: dict[str, Any], row: Batch) -> tuple[Any, dict[str, Any]]:
        dense = {name: _Dense(parameters[name], free[name]) for name in network.dense if name in parameters}
        outputs = network.apply(free | dense, row.x)
        if outputs.shape != (1, shape.outputs) or any(len(one.seen) != 1 for one in dense.values()):
            raise HomeroomError(
                f"The network must give {shape.outputs} outputs for each row, and use each dense matrix once."
            )
        return scale * losses(shape, outputs, row)[0], {name: one.seen[0] for name, one in dense.items()}

    free = {name: jnp.zeros(one.shape[1]) if name in network.dense else one for name, one in parameters.items()}
    # Each row is a batch of its own, so no network can mix one row into another's gradient.
    return jax.vmap(jax.grad(loss, has_aux=True), (None, 0))(free, jax.tree.map(lambda one: one[:, None], batch))
