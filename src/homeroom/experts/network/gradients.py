"""Each row's gradient."""

import numpy as np

from homeroom.experts.network.architecture import Network, Parameters, Shape
from homeroom.experts.network.losses import Batch, slopes
from homeroom.models.vectors import Outer, Vectors


def row_gradients(network: Network, shape: Shape, parameters: Parameters, batch: Batch, scale: float) -> Vectors:
    """Of `scale` times each row's loss. A linear map has no layers to go back through, so it does without JAX."""
    if network.linear and list(parameters) == [network.linear.matrix]:
        found = slopes(shape, network.apply(parameters, batch.x), batch)
        return {network.linear.matrix: Outer(batch.x, np.float32(scale * network.linear.gain) * found)}
    from homeroom.experts.network import autodiff  # JAX takes longer to import than a linear network to train

    return autodiff.row_gradients(network, shape, parameters, batch, scale)
