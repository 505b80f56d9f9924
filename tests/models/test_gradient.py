import jax
import jax.numpy as jnp
import numpy as np
import pytest

from homeroom.models import encoding, gradient, network
from homeroom.models.network import Batch, Layers, Shape
from homeroom.privacy.gate import Clip


@pytest.mark.parametrize("shape", [Shape(3, 0, 2, True), Shape(2, 32, 3, False), Shape(3, 0, 1, False, hidden=0)])
def test_fast_clipping_equals_clipping_each_rows_own_gradient(shape):
    rng, rows = np.random.default_rng(0), 200
    layers = Layers(*(layer + rng.normal(0, 0.1, layer.shape).astype("f") for layer in network.start(shape, rng)))
    knots = np.sort(rng.normal(size=(shape.columns, encoding.PIECES + 1))).astype("f")
    z = np.where(rng.random((rows, shape.columns)) < 0.1, np.nan, 3 * rng.normal(size=(rows, shape.columns)))
    supervised = rng.uniform(0.1, 2, rows) * (rng.random(rows) < 0.5)
    targets = rng.normal(0, 2, (rows, shape.outputs))
    for head in network.split(shape, targets)[shape.labels < 2 : 2]:
        head[:] = rng.dirichlet(np.ones(head.shape[1]), rows)
    batch = Batch(z, rng.random((rows, shape.slots)) < 0.1, targets, supervised)
    shares = rng.uniform(0.2, 1, rows)

    def loss(layers, row):
        row = jax.tree.map(lambda leaf: leaf[None], row)
        outputs, _ = network.forward(layers, encoding.inputs(jnp.asarray(knots), row.z, row.categories))
        return network.losses(shape, outputs, row)[0] / gradient.SCALE

    each = jax.jit(jax.vmap(jax.grad(loss), (None, 0)))(layers, jax.tree.map(jnp.float32, batch))
    norms = np.sqrt(sum(np.sum(np.asarray(part) ** 2, axis=(1, 2)) for part in each))
    bound = np.median(norms)

    x = encoding.inputs(knots, batch.z, batch.categories)
    fast = gradient.summed(*network.backward(shape, layers, x, batch), Clip(shares, bound))
    for found, part in zip(fast, each, strict=True):
        expected = np.einsum("r,rab->ab", shares * np.minimum(1, bound / norms), part)
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3)
