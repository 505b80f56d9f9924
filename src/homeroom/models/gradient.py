"""The compiled sum of weighted row gradients."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from homeroom.models import encoding, network
from homeroom.models.network import Batch, Layers, Shape
from homeroom.models.sums import Weigh

BLOCK = 512  # rows in one call; a fixed size means one compilation for each shape of task, whatever the rooms' sizes
SCALE = 2.5  # the norm of an ordinary row's gradient


def summed(shape: Shape, layers: Layers, knots: np.ndarray, batch: Batch, weigh: Weigh) -> Layers:
    """Σ weight · gradient / SCALE over the rows of `batch`.

    `weigh` must be a pytree whose arrays have a value for each row, and must give a padded row no weight.
    """
    rows = len(batch.z)
    total = Layers(*(np.zeros_like(layer) for layer in layers))
    padded = jax.tree.map(lambda leaf: _padded(leaf, -rows % BLOCK), (batch, weigh))
    for first in range(0, rows, BLOCK):
        block = jax.tree.map(lambda leaf, first=first: leaf[first : first + BLOCK] if leaf.ndim else leaf, padded)
        total = _add_block(shape, total, layers, knots.astype(np.float32), *block)
    return Layers(*map(np.asarray, total))


def _padded(leaf: np.ndarray | float, rows: int) -> np.ndarray:
    leaf = np.asarray(leaf, dtype=np.float32)
    return np.concatenate([leaf, np.zeros((rows, *leaf.shape[1:]), np.float32)]) if leaf.ndim else leaf


@partial(jax.jit, static_argnums=0)
def _add_block(shape: Shape, total: Layers, layers: Layers, knots: jax.Array, batch: Batch, weigh: Weigh) -> Layers:
    """A row's gradient for a layer is the outer product of what went in and the error that came back. So its norm is
    the product of their norms, and no row's gradient is ever formed."""
    x = encoding.inputs(knots, batch.z, batch.categories)

    def loss(taps: list[jax.Array]) -> tuple[jax.Array, Layers]:
        outputs, seen = network.forward(layers, x, taps)
        return network.losses(shape, outputs, batch).sum() / SCALE, seen

    # Accelerators round products to fewer bits by default, which could carry a row past its bound.
    with jax.default_matmul_precision("highest"):
        errors, seen = jax.grad(loss, has_aux=True)([jnp.zeros((len(x), layer.shape[1])) for layer in layers])
        pairs = list(zip(seen, errors, strict=True))
        weights = weigh(jnp.sqrt(sum((a**2).sum(axis=1) * (e**2).sum(axis=1) for a, e in pairs)))
        return Layers(*(t + a.T @ (e * weights[:, None]) for t, (a, e) in zip(total, pairs, strict=True)))
