import campuses
import dp_accounting
import numpy as np
import pytest
from scipy import stats

import homeroom
from homeroom.campus.settings import PrivacySettings
from homeroom.federation.in_memory import InMemory
from homeroom.federation.rows import gather_campus
from homeroom.federation.transport import SideBySide
from homeroom.privacy import accounting
from homeroom.privacy.clipping import Source
from homeroom.privacy.gate import BudgetSpent, Contribution, Gate
from homeroom.privacy.ledger import Ledger
from homeroom.privacy.noise import SecretGenerator, normal
from homeroom.privacy.plan import make_plan

PRIVACY = PrivacySettings()
FRAMES = campuses.frames(tasks=("air", "pose"))


def nothing(vectors=lambda rows: {"sum": np.empty((0, 200_000))}):
    return Contribution({"t": Source(vectors, np.empty(0))})


zeros = nothing()


def test_the_secret_generator_is_standard_normal_and_never_repeats():
    first, second = (SecretGenerator().standard_normal(200_000) for _ in range(2))
    assert stats.kstest(first, "norm").pvalue > 1e-9
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02


@pytest.mark.parametrize("size", [0, 1, 7, 1_000_001])
def test_no_number_of_a_draw_is_repeated_or_left_out(size):
    numbers = SecretGenerator().standard_normal(size)
    assert numbers.shape == (size,) and np.all((numbers != 0) & (np.abs(numbers) < 9))
    assert len(np.unique(numbers)) >= size - 2


def test_the_numbers_of_a_pair_are_those_of_box_and_muller_also_at_the_ends():
    ends = np.array([[0, 0, 0, 2**64 - 1], [0, 2**63, 2**64 - 1, 0]], np.uint64)
    words = np.hstack([ends, np.random.default_rng(0).integers(2**64, size=(2, 1000), dtype=np.uint64)])
    distance, turn = ((words >> np.uint64(12)) + 0.5) / 2**52
    radius, angle = np.sqrt(-2 * np.log(distance)), 2 * np.pi * (turn - 0.5)
    np.testing.assert_allclose(normal(words), [radius * np.cos(angle), radius * np.sin(angle)], atol=1e-13)
    assert 8.5 < np.abs(normal(words)).max() < 8.6


@pytest.mark.parametrize(
    ("rooms", "colluding", "one_point", "each_adds"),
    [(8, 1, True, 1 / 7), (8, 3, True, 1 / 5), (2, 1, True, 1), (8, 1, False, 1), (3, 3, True, 1)],
)
def test_each_room_adds_its_share_of_the_variance(rooms, colluding, one_point, each_adds):
    plan = make_plan(PrivacySettings(colluding=colluding), {"sum": (4, 1.0)}, rooms, one_point=one_point)
    whole = 4 / 0.925**2
    assert Gate(plan).summed("sum", 1, zeros)["t/sum"].var() == pytest.approx(whole * each_adds, rel=0.025)
    assert Gate(plan).summed("sum", rooms, zeros)["t/sum"].var() == pytest.approx(whole * each_adds * rooms, rel=0.025)
    assert Gate(plan).apart("sum", [zeros])[0]["t/sum"].var() == pytest.approx(whole, rel=0.025)


def test_a_room_without_rows_for_a_task_still_adds_its_noise(tmp_path):
    frames = FRAMES | {"room-3": {"air": FRAMES["room-3"]["air"]}}
    job = homeroom.preview(frames, tmp_path / "run", settings=campuses.settings("air", "pose"))
    public = InMemory(job.recipe).run(job.campus.tables).public
    rows, deviation = gather_campus(job.campus.tables, job.owners), job.plan.deviation("gradient")

    own = SideBySide(job.recipe, {range(4): rows}, Gate(job.plan)).apart("gradient", [public] * 4)
    assert own[3]["pose/skip"].std() == pytest.approx(deviation, rel=0.12)
    empty = SideBySide(job.recipe, {range(4): {}}, Gate(job.plan))
    assert empty.summed("gradient", public)["pose/skip"].std() == pytest.approx(deviation * (4 / 3) ** 0.5, rel=0.12)


@pytest.mark.parametrize("options", [{}, {"topology": "ring"}, {"method": "fedavg", "epsilon": 0.7}])
def test_epsilon_agrees_with_a_numerical_accountant(tmp_path, options):
    plan = homeroom.preview(FRAMES, tmp_path / "run", settings=campuses.settings("air", "pose"), **options).plan
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3)
    for name, release in plan.releases.items():
        accountant.compose(dp_accounting.GaussianDpEvent(plan.deviation(name)), release.times)
    assert accountant.get_epsilon(1e-5) == pytest.approx(options.get("epsilon", 4), rel=0.005)


def test_the_gate_charges_before_it_computes_and_stops_at_its_budget(tmp_path):
    path, plan = tmp_path / "ledger", make_plan(PRIVACY, {"sum": (2, 1.0)}, 3, one_point=True)

    def crash(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Gate(plan, Ledger(path), "run").summed("sum", 3, nothing(crash))
    restarted = Gate(plan, Ledger(path), "run")
    restarted.summed("sum", 3, zeros)
    with pytest.raises(BudgetSpent):
        restarted.summed("sum", 3, zeros)
    assert Ledger(path).spent_this_year() == pytest.approx(plan.budget)


@pytest.mark.parametrize("delta", [1e-12, 1e-5, 1e-3])
@pytest.mark.parametrize("epsilon", [0.01, 0.5, 4, 100])
def test_costs_agree_with_the_reference_accountant(epsilon, delta):
    cost = accounting.cost_of(epsilon, delta)
    assert cost == pytest.approx(dp_accounting.gaussian_mechanism.get_sigma_gaussian(epsilon, delta) ** -2, rel=1e-8)
    assert accounting.epsilon_of(cost, delta) == pytest.approx(epsilon, rel=1e-8)
