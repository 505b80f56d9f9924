"""The gate's sum, beside one that forms every unit's vector and clips it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from homeroom.campus.settings import PrivacySettings
from homeroom.models.vectors import Marks, Outer
from homeroom.privacy.clipping import NORMS, Source, Weighted, clipped_sum, median_norm
from homeroom.privacy.gate import Contribution, Gate, Unbounded
from homeroom.privacy.plan import make_plan

GATE = Gate(make_plan(PrivacySettings(), {"sum": (10**6, 1.0)}, 3, one_point=True))


def source(dense, left, right, people=None, weights=None):
    def vectors(rows):
        marks = Marks(1 * (dense[rows] > 0), dense[rows], np.full(dense.shape[1], 2))
        found = {"dense": dense[rows], "sparse": marks, "outer": Outer(left[rows], right[rows])}
        return found if weights is None else Weighted(found, weights[rows])

    return Source(vectors, np.full(len(dense), 0.3), people)


def flat(dense, left, right):
    by_sign = np.stack([dense.clip(max=0), dense.clip(0)], axis=2).reshape(len(dense), -1)
    return 0.3 * np.hstack([dense, by_sign, (left[..., None] * right[..., None, :]).reshape(len(dense), -1)])


def drawn(rng, rows, width):
    return rng.normal(size=(rows, 3)), rng.normal(size=(rows, 2, width)), rng.normal(size=(rows, 2, width)) / width


@given(st.integers(0, 10**6), st.integers(1, 40), st.sampled_from([2, 30]), st.booleans())
def test_it_clips_each_person_once_over_all_their_rows_and_tasks(seed, chunk, width, weighted):
    rng = np.random.default_rng(seed)
    arrays = {task: drawn(rng, 25, width) for task in "ab"}
    people = {task: np.sort(rng.integers(9, size=25)) for task in "ab"}
    weights = rng.uniform(0.1, 1, 9) if weighted else np.ones(9)
    sources = {task: source(*arrays[task], people[task], weights[people[task]]) for task in "ab"}
    each = np.hstack([(np.arange(9)[:, None] == people[task]) @ flat(*arrays[task]) for task in "ab"])
    expected = weights / np.maximum(np.linalg.norm(each, axis=1), 1) @ each
    found = clipped_sum(sources, 1.0, chunk)
    joined = np.concatenate([found[f"{task}/{part}"].ravel() for task in "ab" for part in ("dense", "sparse", "outer")])
    assert np.linalg.norm(joined - expected) < 0.02 * np.linalg.norm(expected)


@given(
    st.lists(st.sampled_from([1, 2, 3, 7, 20, 90]), min_size=1, max_size=8),
    st.lists(st.booleans(), min_size=3, max_size=3),
)
def test_people_may_have_any_numbers_of_rows_and_outputs_may_be_unused(sizes, used):
    rng, people = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    left, right = rng.normal(size=(len(people), 5)), rng.normal(size=(len(people), 3)) * used
    each = (np.arange(len(sizes))[:, None] == people) @ (0.3 * left[:, :, None] * right[:, None]).reshape(-1, 15)
    expected = 1 / np.maximum(np.linalg.norm(each, axis=1), 1) @ each
    one = Source(lambda rows: {"x": Outer(left[rows], right[rows])}, np.full(len(people), 0.3), people)
    np.testing.assert_allclose(clipped_sum({"t": one}, 1.0, 1024)["t/x"].ravel(), expected, atol=0.02 * len(sizes))


def test_it_clips_each_row_that_is_its_own_unit():
    arrays = drawn(np.random.default_rng(0), 50, 4)
    each, found = flat(*arrays), clipped_sum({"t": source(*arrays)}, 1.0, 16)
    norms = np.linalg.norm(each, axis=1)
    assert 0.1 < np.mean(norms > 1) < 0.8
    joined = np.concatenate([found[f"t/{part}"].ravel() for part in ("dense", "sparse", "outer")])
    np.testing.assert_allclose(joined, 1 / np.maximum(norms, 1) @ each, atol=0.02)


wild = st.sampled_from([0.0, 1.0, -1.0, 1e6, -1e6, 3e19, -3e19, 1e38, np.inf, np.nan])


@given(
    st.lists(st.tuples(wild, wild, wild), min_size=1, max_size=6), st.booleans(), st.sampled_from([np.float32, float])
)
def test_no_unit_moves_a_sum_by_more_than_1_whatever_an_expert_gives(rows, personal, kind):
    values = np.array(rows[: None if personal else 1], kind)
    left, right = (np.repeat(values[:, [column]], 30, axis=1) for column in (1, 2))
    found = GATE.clipped(
        Contribution({"t": source(values[:, :1], left, right, np.zeros(len(values), int) if personal else None)})
    )
    assert np.sqrt(sum(np.sum(part**2) for part in found.values())) <= 1


def test_integers_whose_squares_would_wrap_around_are_clipped():
    huge = Source(lambda rows: {"x": np.array([[2**32]])}, np.ones(1))
    assert GATE.clipped(Contribution({"t": huge}))["t/x"] == pytest.approx([1], abs=0.01)


def test_sums_that_are_not_clipped_pass_no_private_gate():
    with pytest.raises(TypeError, match="not clipped"):
        GATE.summed("sum", 3, Unbounded({"x": np.array([1e6])}))


def test_people_out_of_order_are_refused():
    with pytest.raises(ValueError, match="order"):
        clipped_sum({"t": source(*drawn(np.random.default_rng(0), 3, 2), np.array([1, 0, 1]))}, 1.0, 1)


def test_the_peoples_median_norm_is_told():
    norms = np.random.default_rng(0).lognormal(np.log(0.6), 0.3, 1000)
    total = clipped_sum({"t": Source(lambda rows: {"x": norms[rows, None]}, np.ones(1000), np.arange(1000))}, 1.0, 64)
    assert total[NORMS][0] == pytest.approx(100)
    assert np.exp(median_norm(total, 1.0)[0]) == pytest.approx(np.median(norms), rel=0.06)
