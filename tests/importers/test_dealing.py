import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from homeroom.campus.importers.dealing import ORDER, ROOM, SERIES, TEST, deal


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.lists(st.integers(30, 1500), min_size=1, max_size=14), st.integers(1, 6), st.booleans(), st.integers(0, 99))
def test_every_room_trains_and_tests_and_no_test_row_touches_training(sizes, rooms, whole, seed):
    rows = pl.DataFrame({SERIES: np.repeat(range(len(sizes)), sizes), ORDER: np.concatenate([range(n) for n in sizes])})
    dealt = deal(rows, rooms, np.random.default_rng(seed), hold_out_series=whole)
    assert set(dealt.select(ROOM, TEST).rows()) == {(room, test) for room in range(rooms) for test in (False, True)}
    assert dealt.n_unique([SERIES, ORDER]) == len(dealt) >= 0.98 * len(rows)
    for (series,), own in dealt.group_by(SERIES):
        train, test = own.filter(~pl.col(TEST))[ORDER], own.filter(TEST)[ORDER]
        assert len(sizes) < rooms or own[ROOM].n_unique() == 1
        if whole and len(sizes) >= 2 * rooms:
            assert not (len(train) and len(test))
        else:
            assert test.min() - train.max() > (20 if sizes[series] >= 1000 else 0)
            assert abs(len(test) - 0.3 * sizes[series]) <= 1
