"""Between (ε, δ) and cost.

A Gaussian release of sensitivity 1 and deviation σ costs μ² = 1/σ². Costs add, exactly, however releases are adapted
to earlier ones (Dong, Roth and Su, Gaussian Differential Privacy). The tests compare this with dp-accounting, which
takes longer to import than a small campus takes to train.
"""

import bisect
import math
from collections.abc import Callable
from functools import cache
from statistics import NormalDist


@cache
def cost_of(epsilon: float, delta: float) -> float:
    return _least(lambda mu: _delta(epsilon, mu) >= delta, 20 + epsilon) ** 2


def epsilon_of(cost: float, delta: float) -> float:
    mu = math.sqrt(cost)
    return _least(lambda epsilon: _delta(epsilon, mu) <= delta, cost + 40 * mu) if cost > 0 else 0.0


def guessing_odds(epsilon: float, delta: float) -> float:
    """How often the best guess at whether one unit took part is right, from even odds: Φ(μ/2)."""
    return NormalDist().cdf(math.sqrt(cost_of(epsilon, delta)) / 2)


def _delta(epsilon: float, mu: float) -> float:
    """Their Corollary 2.13."""
    return math.exp(_log_cdf(mu / 2 - epsilon / mu)) - math.exp(epsilon + _log_cdf(-mu / 2 - epsilon / mu))


def _log_cdf(x: float) -> float:
    """log Φ(x). Where Φ would underflow, the first terms of Abramowitz and Stegun's 26.2.12."""
    if x > -35:
        return math.log(math.erfc(-x / math.sqrt(2)) / 2)
    return -x * x / 2 - math.log(-x * math.sqrt(2 * math.pi)) + math.log1p(-(x**-2) + 3 * x**-4 - 15 * x**-6)


def _least(holds: Callable[[float], bool], most: float) -> float:
    """The least positive number up to `most` for which `holds`, given that it goes on holding."""
    steps = 2**60
    return most / steps * bisect.bisect(range(steps), False, lo=1, key=lambda step: holds(most / steps * step))
