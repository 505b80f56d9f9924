"""A device's 5G link. Figures are from 3GPP TS 23.501 (5QI), TS 38.306 (peak rate) and TR 38.901 (path loss)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

CARRIER_GHZ = 3.5
RESOURCE_BLOCKS = {20: 51, 40: 106, 100: 273}  # by MHz, at 30 kHz between subcarriers
CODE_RATE = 948 / 1024
SUBCARRIERS_DB = 10 * np.log10(12 * 273)  # from power over 100 MHz to power in one subcarrier
CELL_DBM = 24.0
NOISE_DBM = -120.0  # thermal noise in one subcarrier, with a noise figure of 9 dB
NEIGHBOURS_DBM = -112.0  # other cells, at full load
WALL_DB = 10.0
DOWNLINK_SHARE = 0.75  # of the time slots
NETWORKS = ("star", "tree", "mesh")
# 5QI: (delay budget in ms, packet error rate)
QUALITY = {6: (300, 1e-6), 7: (100, 1e-3), 8: (300, 1e-6), 70: (200, 1e-6)}


class Modem(NamedTuple):
    qi: int
    mhz: int
    layers: int
    bits: int  # in a symbol: 6 is 64QAM, 8 is 256QAM
    down_limit: float = np.inf  # Mbit/s, for reduced-capability devices
    up_limit: float = np.inf


MODEMS = {
    "iot": Modem(7, 20, 1, 6, 2, 2),
    "band": Modem(70, 20, 1, 6, 5, 2),
    "watch": Modem(70, 20, 1, 6, 50, 5),
    "phone": Modem(8, 100, 4, 8),
    "tablet": Modem(6, 100, 2, 8),
}


def peak_rate(mhz: int, layers: int, bits: int, *, uplink: bool = False) -> float:
    """Mbit/s."""
    symbols_per_second = 14 * 2 * 1000
    overhead = 0.08 if uplink else 0.14
    return layers * bits * CODE_RATE * 12 * RESOURCE_BLOCKS[mhz] * symbols_per_second * (1 - overhead) / 1e6


def path_loss(metres: np.ndarray, in_sight: np.ndarray | bool) -> np.ndarray:
    """dB in an indoor office, before shadowing."""
    direct = 32.4 + 17.3 * np.log10(metres) + 20 * np.log10(CARRIER_GHZ)
    blocked = 17.3 + 38.3 * np.log10(metres) + 24.9 * np.log10(CARRIER_GHZ)
    return np.where(in_sight, direct, np.maximum(direct, blocked))


def chance_of_sight(metres: np.ndarray) -> np.ndarray:
    """In an open office, up to 49 m."""
    return np.exp(-np.maximum(metres - 5, 0) / 70.8)


def draw_signal(metres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Received power of one subcarrier (RSRP) in dBm, through one wall."""
    in_sight = rng.random(metres.shape) < chance_of_sight(metres)
    # A device in a deeper shadow than two deviations would hand over to another cell.
    shadow = rng.normal(size=metres.shape).clip(-2, 2) * np.where(in_sight, 3, 8.03)
    return CELL_DBM - SUBCARRIERS_DB - WALL_DB - path_loss(metres, in_sight) - shadow


def add_powers(first: np.ndarray | float, second: np.ndarray | float) -> np.ndarray:
    """The sum of two powers in dBm."""
    return np.asarray(10 * np.log10(10 ** (first / 10) + 10 ** (second / 10)))


def draw_hops(network: str, metres: np.ndarray, reports: int, rng: np.random.Generator) -> np.ndarray:
    """(devices, reports). A tree's routes are fixed, with three children to a relay; a mesh finds new ones."""
    rank = np.broadcast_to(metres.argsort().argsort()[:, None], (len(metres), reports))
    if network == "tree":
        return 1 + np.floor(np.log(2 * rank + 1.5) / np.log(3))
    if network == "mesh":
        return 1.0 + rng.binomial(2, (rank + 0.5) / len(metres))
    return np.ones(rank.shape)


@dataclass(frozen=True)
class Link:
    """The radio conditions of each report. Arrays are (devices, reports)."""

    modem: Modem
    signal: np.ndarray  # dBm
    load: np.ndarray  # share of the cell that others use
    hops: np.ndarray
    scatter: np.ndarray  # (4, devices, reports), factors near 1

    def measure(self, down: np.ndarray, up: np.ndarray, interference: np.ndarray) -> dict[str, np.ndarray]:
        """What a device reports when it asks for `down` and `up` kbit/s under `interference` dBm."""
        modem, (budget, error_rate) = self.modem, QUALITY[self.modem.qi]
        sinr = self.signal - add_powers(NOISE_DBM, interference)
        # Three quarters of Shannon's bound, up to the modem's best modulation.
        efficiency = np.minimum(0.75 * np.log2(1 + 10 ** (sinr / 10)) / (modem.bits * CODE_RATE), 1)
        share = efficiency * (1 - self.load) / self.hops * np.minimum(self.scatter[0], 1.2) / 1.2
        down_mbps = share * min(DOWNLINK_SHARE * peak_rate(modem.mhz, modem.layers, modem.bits), modem.down_limit)
        up_mbps = share * min((1 - DOWNLINK_SHARE) * peak_rate(modem.mhz, 1, 6, uplink=True), modem.up_limit)
        down, up = np.minimum(down, 1000 * down_mbps), np.minimum(up, 1000 * up_mbps)
        busy = self.load + (0.95 - self.load) * np.maximum(down / down_mbps, up / up_mbps) / 1000
        failure = np.minimum((0.03 + 0.6 / (1 + np.exp(sinr / 4))) * self.scatter[1], 0.9)
        queue = 0.02 * budget / (1 - busy)
        delay = (queue + self.hops * (4 + 8 * failure / (1 - failure))) * self.scatter[2]
        attempts = np.log(error_rate) / np.log(failure)  # that the unluckiest packets need to meet the error rate
        return {
            "signal_dbm": self.signal,
            "sinr_db": sinr,
            "hops": self.hops,
            "bandwidth_mbps": down_mbps,
            "down_kbps": down,
            "up_kbps": up,
            "delay_ms": np.minimum(delay, budget),
            "jitter_ms": (0.15 * queue + 0.4 * attempts * np.sqrt(self.hops)) * self.scatter[3],
            "retry_pct": 100 * (1 - (1 - failure) ** self.hops),
        }
