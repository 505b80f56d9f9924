"""Between (ε, δ) and cost.

A Gaussian release of sensitivity 1 and deviation σ costs μ² = 1/σ². Costs add, exactly, however releases are adapted
to earlier ones (Dong, Roth and Su, Gaussian Differential Privacy).
"""

import math
from functools import cache


@cache
def cost_of(epsilon: float, delta: float) -> float:
    from dp_accounting import gaussian_mechanism  # slow to import, and scoring never needs it

    return 1 / gaussian_mechanism.get_sigma_gaussian(epsilon, delta) ** 2


def epsilon_of(cost: float, delta: float) -> float:
    from dp_accounting import gaussian_mechanism

    return float(gaussian_mechanism.get_epsilon_gaussian(1 / math.sqrt(cost), delta)) if cost > 0 else 0.0
