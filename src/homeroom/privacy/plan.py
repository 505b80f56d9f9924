"""The frozen plan of a run: what is released, how often, and with how much noise."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from homeroom.campus.settings import PrivacySettings
from homeroom.privacy.accounting import cost_of


@dataclass(frozen=True)
class Release:
    times: int
    cost: float  # μ², each time


@dataclass(frozen=True)
class Plan:
    """Fixed from the schema and the settings before any row is read. `privacy` is None for a run without it."""

    privacy: PrivacySettings | None
    releases: dict[str, Release]
    rooms: int
    shared_noise: bool

    @property
    def budget(self) -> float:
        return sum(release.times * release.cost for release in self.releases.values())

    @property
    def least_noise(self) -> float:
        """The standard deviation of a sum over all rooms, were it to get the whole budget."""
        return math.sqrt(self.variance_share(self.rooms) / self.budget) if self.privacy else 0.0

    def deviation(self, release: str) -> float:
        """The noise that makes one number of this release private by itself."""
        return 1 / math.sqrt(self.releases[release].cost) if self.privacy else 0.0

    def variance_share(self, rooms: int) -> float:
        """The multiple of that variance which so many rooms add to a sum."""
        if self.privacy and self.shared_noise:
            return rooms / (self.rooms - self.privacy.colluding)
        return rooms

    def noise(self, release: str) -> float:
        """The standard deviation of each number in the sum over all rooms."""
        return self.deviation(release) * math.sqrt(self.variance_share(self.rooms))


def make_plan(
    privacy: PrivacySettings | None, wanted: Mapping[str, tuple[int, float]], rooms: int, *, one_point: bool
) -> Plan:
    """Divide the budget among the `wanted` releases, each a number of times and a relative share.

    `one_point` says that rooms send only plain sums, computed at a common point, to a coordinator. Sharing the noise
    in any other case voids the guarantee.
    """
    budget = cost_of(privacy.epsilon, privacy.delta) if privacy else 0.0
    whole = sum(share for _, share in wanted.values())
    releases = {name: Release(times, budget * share / whole / times) for name, (times, share) in wanted.items()}
    shared = privacy is not None and one_point and rooms >= 3 and rooms > privacy.colluding
    return Plan(privacy, releases, rooms, shared)
