import numpy as np
import pytest

from a3c.training.diagnosis.comparing import Comparison, Estimate


def verdict(random, agent):
    return Comparison(Estimate.of_returns(random), Estimate.of_returns(agent)).verdict


def test_the_intervals_are_students():
    assert Estimate.of_returns([1, 2, 6]).interval == pytest.approx([3 - 6.572, 3 + 6.572], abs=1e-3)
    by_step = Estimate.of_steps(np.repeat([0.0, 2.0], 51))  # ten stretches of ten, whose means deviate by 1.034
    assert (by_step.steps, by_step.mean) == (100, pytest.approx(0.98))
    assert by_step.interval[1] - by_step.mean == pytest.approx(2.262 * 1.035 / 10**0.5, abs=2e-3)


@pytest.mark.parametrize(
    ("random", "agent", "expected"),
    [
        ([0, 1, 2] * 4, [2, 3, 4] * 4, "better"),
        ([2, 3, 4] * 4, [0, 1, 2] * 4, "worse"),
        ([0, 1, 2] * 4, [0, 1, 3] * 4, "level"),
        ([-200] * 9, [-200] * 9, "level"),
        ([0.1 * 3] * 9, [float(np.float32(0.3))] * 30, "level"),
        ([0, 9], [5, 6] * 50, "unclear"),
        ([0], [5, 6] * 50, "unclear"),
        ([-9000, -100], [-13, -15] * 50, "better"),
        ([-9000, -100], [-13, -15], "unclear"),
    ],
)
def test_the_verdict(random, agent, expected):
    assert verdict(random, agent) == expected


def test_chance_seldom_makes_a_leader():
    rng = np.random.default_rng(0)
    verdicts = [verdict(*(rng.exponential(size=size).tolist() for size in (20, 100))) for _ in range(200)]
    assert verdicts.count("level") > 190
