from datetime import UTC, datetime, timedelta

import pytest

from homeroom import HomeroomError
from homeroom.campus.settings import PrivacySettings
from homeroom.privacy.accounting import cost_of
from homeroom.privacy.ledger import Entry, Ledger

RUN = cost_of(4, 1e-5)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.jsonl"


def test_the_default_cap_allows_four_default_runs(path):
    for run in "abcd":
        Ledger(path).require_room_for(RUN, PrivacySettings())
        Ledger(path).charge(run, "all", RUN)
    with pytest.raises(HomeroomError, match="above the cap of 10"):
        Ledger(path).require_room_for(RUN, PrivacySettings())


def test_what_was_spent_over_a_year_ago_stays_on_record_but_frees_the_cap(path):
    path.write_text(
        Entry(time=datetime.now(UTC) - timedelta(366), run="a", release="all", cost=9).model_dump_json() + "\n"
    )
    Ledger(path).charge("b", "all", 1)
    assert (Ledger(path).spent_this_year(), Ledger(path).spent_by("a")) == (1, 9)


def test_a_line_cut_short_is_dropped_and_any_other_damage_stops_training(path):
    Ledger(path).charge("a", "all", 1)
    whole = path.read_bytes()
    path.write_bytes(whole + whole[:30])
    Ledger(path).charge("a", "all", 2)
    assert path.read_bytes().startswith(whole)
    assert Ledger(path).spent_by("a") == 3
    path.write_bytes(whole.replace(b'"cost":1', b'"cost":-1'))
    with pytest.raises(HomeroomError, match="line 1, is damaged"):
        Ledger(path)


def test_two_runs_cannot_hold_one_ledger(path):
    with Ledger(path).held(), pytest.raises(HomeroomError, match="Another run"), Ledger(path).held():
        pass
