"""The one rule by which a noisy estimate is shrunk toward what was expected."""

from typing import Any

import numpy as np


def reliability(signal: Any, noise: Any) -> Any:
    """The weight of an estimate in the posterior mean, from the variances of the truth and of the noise on it.

    With `signal` as rows seen and `noise` as the rows that a prior is worth, it is n / (n + n₀). With the observed
    variance less the noise's as `signal`, it is the positive-part James-Stein factor.
    """
    signal = np.maximum(signal, 0)
    return signal / (signal + noise + 1e-30)  # which a float32 can hold
