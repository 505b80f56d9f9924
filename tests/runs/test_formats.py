"""What earlier releases stored must open in every later one. The folders here are never written again."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import homeroom
from homeroom.privacy.accounting import cost_of
from homeroom.privacy.ledger import FILE_NAME, Ledger


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name)
def test_a_stored_run_scores_as_it_did_and_its_ledger_adds_up(folder, tmp_path):
    run = homeroom.Run(folder / "run")
    assert set(run.shared.models) == {"air", "link", "pose"}
    assert Ledger(folder / FILE_NAME).spent_by(run.manifest.id) == pytest.approx(cost_of(9, 1e-5))
    homeroom.score(run, folder / "new", tmp_path / "scored")
    for name in ("air", "link", "pose"):
        now, then = (pl.read_csv(root / f"scored/room-0/{name}.csv") for root in (tmp_path, folder))
        assert_frame_equal(now, then, abs_tol=1e-4)
