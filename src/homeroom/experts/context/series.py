"""How each reading departs from its own device's last rows. Every window looks only backward."""

from collections.abc import Iterator

import numpy as np

from homeroom.experts.context.medians import trailing
from homeroom.scoring.history import ROWS
from homeroom.scoring.timeline import DAY, QUARTER, Timeline

_RECENT, _JUMP, _SUSTAINED = 24, 5, 4  # windows, in a device's own rows
LEVEL = ROWS - _SUSTAINED - 1  # the longest, as far as the history reaches
_LASTING = 0.3  # how much of a score's rise over the last one is taken back
_REBOUND = 6  # a reading that is so many times as near its slow level as a window's median has only come back
_FADING = 600  # seconds in which a score falls by a factor of e
_DIP, _FILLED = 8, 0.8  # the rows beside which a score is a dip, and how much of it is filled


def departures(line: Timeline, residuals: np.ndarray, levels: np.ndarray) -> dict[str, np.ndarray]:
    """(new rows, columns) from the median of each window, which leans toward the row's level where it has few rows.

    `levels` are (new rows, columns). No window reaches back further than a day of observed time.
    """
    places, found = np.arange(len(line)), {}
    rests = residuals[line.new] - levels
    for name, rows in (("level", LEVEL), ("recent", _RECENT), ("jump", _JUMP)):
        step = DAY // rows
        clock = line.observed(places, step)
        known = (line.new - np.searchsorted(clock, clock[line.new] - rows * step))[:, None]
        medians = trailing(residuals, clock, rows * step, line.new) - levels
        found[name] = rests - np.nan_to_num(medians) * (known / (known + 3)).astype(rests.dtype)
    return found


def bounded(line: Timeline, departures: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With the mean of the last few from the level. The clipping ends each as soon as the readings return to normal."""
    level, recent, kept = departures["level"], departures["recent"], line.kept("long", departures["level"])
    # The short windows soon take an incident for the level, and would then find its end odd.
    shift = departures["shift"]
    level, recent = (np.where(np.abs(one) > _REBOUND * np.abs(shift), shift, one) for one in (level, recent))
    kept = np.where(np.isnan(kept), 0, kept)
    mean = np.sum([kept[places] * own[:, None] for places, own in _lags(line, 0, _SUSTAINED)], axis=0) / _SUSTAINED
    return departures | {
        "level": level,
        "recent": recent,
        "jump": departures["jump"].clip(-2 * np.abs(recent), 2 * np.abs(recent)),
        "sustained": mean.clip(-np.abs(level), np.abs(level)),
    }


def repeats(line: Timeline, places: np.ndarray | slice = slice(None)) -> np.ndarray:
    """(places, columns) how often each value has repeated among the rows at these ascending places, up to `LEVEL`."""
    values, series = line.numbers[places], line.series[places]
    changed = np.ones(values.shape, bool)
    changed[1:] = (values[1:] != values[:-1]) | (series[1:] != series[:-1])[:, None]
    count = np.arange(len(series), dtype=np.int32)[:, None]
    return np.minimum(count - np.maximum.accumulate(count * changed), LEVEL)


def moves(line: Timeline, z: np.ndarray, window: str, rows: np.ndarray) -> np.ndarray:
    """(rows, columns) how far these new rows' values of `z` lie from those in the `recent` or `jump` window."""
    clock, places = np.arange(len(line)) + ROWS * line.series, line.new[rows]
    return z[places] - trailing(z, clock, {"recent": _RECENT, "jump": _JUMP}[window], places)


def stillness(line: Timeline, repeats: np.ndarray) -> np.ndarray:
    """(new rows, columns) the share of the device's last rows that were in short runs of (rows, columns) repeats."""
    counts = np.cumsum((repeats > 0) & (repeats <= _SUSTAINED), axis=0, dtype=np.int32)
    firsts = np.maximum(line.new - LEVEL, np.searchsorted(line.series, line.series[line.new]))
    return (counts[line.new] - counts[firsts]) / LEVEL


def lasting(line: Timeline, scores: np.ndarray) -> np.ndarray:
    """(new rows,) of (rows,) scores, lowered where the last was lower. Incidents last, and most spikes do not."""
    [(last, own)], scores = _lags(line, 1, 2), scores.astype(float)
    return scores[line.new] - _LASTING * np.fmax(scores[line.new] - scores[last], 0) * own


def lingering(line: Timeline, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(new rows,) of (rows,) scores about 0, held up by the device's last ones, and the places of the highest of those.

    Where readings come every few minutes, this makes one alert of an incident that would flicker about the threshold.
    A score fades for a quarter of an hour, and a dip is partly filled up to the mean of the last few.
    """
    own, now = scores[line.new].astype(float), line.seconds[line.new]
    faded, total, count, sources, near = own, own, np.ones(len(own)), line.new, np.ones(len(own), bool)
    for lag, (places, same) in enumerate(_lags(line, 1, _RECENT), 1):
        near = near & same & (line.seconds.take(places + 1, mode="clip") - line.seconds[places] < QUARTER)
        ages = (now - line.seconds[places]).clip(0, DAY)
        if not (near := near & ((ages < QUARTER) | (lag <= _DIP))).any():
            break
        earlier = near & (ages > 0)
        fades, fills = earlier & (ages < QUARTER) & (scores[places] > 0), earlier & (lag <= _DIP)
        left = scores[places] * np.exp(-ages / _FADING)
        faded = np.where(fades & (left > faded), left, faded)
        total, count = total + np.where(fills, scores[places], 0), count + fills
        sources = np.where(earlier & (scores[places] > scores[sources]), places, sources)
    return np.maximum(faded, own + _FILLED * (total / count - own)), sources


def _lags(line: Timeline, first: int, last: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The places so many rows before the new ones, and whether they are of the same device."""
    for lag in range(first, last):
        places = np.maximum(line.new - lag, 0)
        yield places, (line.new >= lag) & (line.series[places] == line.series[line.new])
