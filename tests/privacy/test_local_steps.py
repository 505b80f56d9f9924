"""The audit, on a ring, where each room takes steps of its own."""

import campuses
import numpy as np
import polars as pl
import pytest

from homeroom.campus.loading import find_settings, load_campus
from homeroom.experiments.audit.findings import bound_epsilon
from homeroom.experiments.audit.transcript import Transcript
from homeroom.experts import recipe_for
from homeroom.federation.in_memory import InMemory
from homeroom.privacy import clipping
from homeroom.privacy.gate import Gate

TRAINING = {"topology": "ring", "rounds": 2, "local_steps": 2, "experts": ["network"]}
SETTINGS = find_settings({}, campuses.settings("marks", training=TRAINING))


def audited(frames):
    trial = InMemory(recipe_for(SETTINGS.training, SETTINGS.privacy), generator=np.random.default_rng(0))
    found, _ = bound_epsilon(trial, Transcript(frames, load_campus(frames, SETTINGS), ["marks"]))
    return found, next(one for one in found.releases if one.release == "gradient")


@pytest.fixture(scope="module")
def frames():
    return campuses.frames(rooms=3, rows=400, tasks=("marks",))


def test_no_step_moves_by_more_than_the_bound(frames):
    found, gradient = audited(frames)
    assert 0.5 < gradient.shift <= 1 and not gradient.side_door
    assert 0.5 < found.epsilon < 4


def test_rounding_over_thousands_of_equal_rows_stays_within_the_bound():
    rows = pl.DataFrame({"a": [1.0, 2.0] * 3500, "b": 2.0, "c": 3.0, "label": [50.0, 70.0] * 3500})
    _, gradient = audited({"room-0": {"marks": rows}, "room-1": {"marks": rows[:10]}})
    assert 0.9 < gradient.shift <= 1


def test_the_audit_finds_steps_with_too_little_noise(frames, monkeypatch):
    noised = Gate._noised
    monkeypatch.setattr(Gate, "_noised", lambda self, sums, deviation: noised(self, sums, deviation / 10))
    assert audited(frames)[1].epsilon > 4


def test_the_audit_finds_steps_without_clipping(frames, monkeypatch):
    monkeypatch.setattr(clipping, "_MARGIN", 0.0)
    assert audited(frames)[1].shift > 1.5
