"""A made-up classroom that reports every quarter of an hour, and is busy in lessons on working days."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

MONDAY = datetime(2026, 3, 2)


def air(first_day, days, *, seed=0, minutes=15):
    """Times are on the wall clock, without a zone."""
    rng, steps = np.random.default_rng([seed, first_day]), np.arange(0, days * 1440, minutes) + first_day * 1440
    hours, working = steps / 60 % 24, steps // 1440 % 7 < 5
    busy = working * np.minimum(hours - 8, 16.5 - hours).clip(0, 1.5) / 1.5
    return pl.DataFrame(
        {
            "time": [MONDAY + timedelta(minutes=int(step)) for step in steps],
            "co2": (430 + 700 * busy + rng.normal(0, 15, len(steps))).round(),
            "temperature": (19 + 3 * busy + rng.normal(0, 0.15, len(steps))).round(2),
            "humidity": (42 + 6 * busy + rng.normal(0, 0.8, len(steps))).round(1),
        }
    )


def between(first_hour, last_hour):
    """The rows from and up to so many hours after the first Monday began."""
    times = (MONDAY + timedelta(hours=hours) for hours in (first_hour, last_hour))
    return pl.col("time").is_between(*times, "left")
