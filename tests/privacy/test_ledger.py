from datetime import UTC, datetime, timedelta

import campuses
import pytest
from scipy import special

import homeroom
from homeroom import HomeroomError
from homeroom.campus.settings import PrivacySettings
from homeroom.privacy import accounting
from homeroom.privacy.accounting import cost_of, epsilon_of
from homeroom.privacy.ledger import FILE_NAME, Entry, Ledger, ledger_of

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


def test_edges_on_one_folder_share_a_ledger_and_a_run_costs_what_its_costliest_room_spent(tmp_path):
    for room, cost in (("a", 1), ("b", 1), ("b", 0.5)):
        with (ledger := ledger_of(tmp_path, None, room)).held():
            ledger.charge("run", "bins", cost, "nonce")
    assert [ledger_of(tmp_path, None, room).spent_by("run") for room in ("a", "b", "c", None)] == [1, 1.5, 0, 1.5]
    assert [ledger_of(tmp_path, None, room).has_answered("nonce") for room in "ac"] == [True, False]
    assert ledger_of(tmp_path, None).spent_this_year() == 1.5


def test_a_ledger_in_a_rooms_folder_counts_and_is_copied_once(tmp_path):
    for room in "ab":
        (tmp_path / room).mkdir()
        Ledger(tmp_path / room / FILE_NAME).charge("deployed", "bins", 1, "nonce")
    assert ledger_of(tmp_path, None).spent_this_year() == 1 and not (tmp_path / FILE_NAME).exists()
    for run in ("first", "second"):
        ledger_of(tmp_path, None).charge(run, "bins", 2)
    assert Ledger(tmp_path / FILE_NAME).spent_this_year() == 5 and len(Ledger(tmp_path / FILE_NAME).entries) == 4


def test_settings_name_one_ledger_for_every_terms_folder_and_a_new_one_is_pointed_out(tmp_path):
    said = []
    for term in ("autumn", "spring"):
        campus = campuses.write(tmp_path / term, rooms=3, rows=30)
        with (campus / "homeroom.toml").open("a") as file:
            file.write('[privacy]\nledger = "../school.jsonl"\n')
        run = homeroom.train(campus, tmp_path / f"{term}-run", epsilon=2, experts=["mixtures"])
        said.append(homeroom.summarise(run).ledger)
        assert not (campus / FILE_NAME).exists()
    ledger = Ledger(tmp_path / "school.jsonl")
    assert len({entry.run for entry in ledger.entries}) == 2
    assert ["school.jsonl" in text for text in said] == [True, True] and ["NEW" in text for text in said] == [
        True,
        False,
    ]
    assert f"ε = {epsilon_of(ledger.spent_this_year(), 1e-5):.2f}" in said[1]


@pytest.mark.parametrize("x", [-400, -36, -34, -8, -1, 0, 3, 40])
def test_the_normal_tail_is_scipys(x):
    assert accounting._log_cdf(x) == pytest.approx(special.log_ndtr(x), rel=1e-12, abs=1e-15)
