"""As `np.quantile` gives them, which takes several times as long on the short arrays of a room."""

import numpy as np


def quantiles(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """(levels, ...) along the last axis of `values`."""
    ascending, places = np.sort(values), levels * (values.shape[-1] - 1)
    low, high = ascending[..., places.astype(int)], ascending[..., np.ceil(places).astype(int)]
    return (low + places % 1 * (high - low)).T
