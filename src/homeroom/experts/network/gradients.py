"""Each row's gradient."""

import numpy as np

from homeroom.experts.network.architecture import Network, Parameters, Shape
from homeroom.experts.network.losses import Batch, slopes
from homeroom.models.vectors import Outer, Vectors


def row_gradients(network: Network, shape: Shape, parameters: Parameters, batch: Batch, scale: float) -> Vectors:
    """Of `scale` times each row's loss. A linear map has no layers to go back through, so it does without JAX."""
    if network.linear and list(parameters) == [network.linear.matrix]:
        (name, gain), taught = network.linear, shape.labels if (batch.supervised > 0).all() else shape.outputs
        found = np.zeros((len(batch.x), shape.outputs), np.float32, order="F")
        outputs = batch.x @ (np.float32(gain) * parameters[name][:, :taught])
        found[:, :taught] = np.float32(scale * gain) * slopes(shape, outputs, batch)
        return {name: Outer(batch.x, found)}
    from homeroom.experts.network import autodiff  # JAX takes longer to import than a linear network to train

    return autodiff.row_gradients(network, shape, parameters, batch, scale)
