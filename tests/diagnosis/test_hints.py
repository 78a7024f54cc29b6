"""The hints in a run's report."""

import numpy as np
import pytest

from a3c.config import Config
from a3c.experience import TotalReward
from a3c.reporting.hints import optimiser_hints, reward_hints, speed_limit
from a3c.tracking.rewards import RewardTracker

RECORDS = 40
RISING, LEVEL = np.linspace(0, 100, RECORDS), np.minimum(np.linspace(0, 200, RECORDS), 100)
COLLAPSED = {"train/entropy": 0.7 * 0.5 ** np.arange(RECORDS), "train/loss_entropy": 0}
BAD_CRITIC, FAR = {"train/explained_variance": -1}, {"train/approx_kl": 0.3}


def hints(means, metrics=(), settings=(), summary=(), noise=5.0, episodes=100, seed=0):
    """Give the hints for a run whose returns scatter around `means`, with that many `episodes` in each record."""
    rng, tracker, records = np.random.default_rng(seed), RewardTracker(), []
    for at, mean in enumerate(means):
        for reward in rng.normal(mean, noise, episodes).tolist():
            tracker.add(TotalReward(reward, 1))
        others = {tag: float(np.broadcast_to(values, len(means))[at]) for tag, values in dict(metrics).items()}
        records.append({"env_steps": at, **tracker.take_metrics(), **others})
    given = records, dict(summary), Config().updated(dict(settings))
    return [*reward_hints(*given), *optimiser_hints(*given)]


@pytest.mark.parametrize(
    ("means", "more", "expected"),
    [
        (LEVEL, {"metrics": {"train/entropy": np.linspace(0.7, 0.4, RECORDS)}}, None),
        (LEVEL, {"metrics": {"train/entropy": np.linspace(1.4, -0.3, RECORDS)}}, None),
        (LEVEL, {"metrics": COLLAPSED}, "entropy collapsed"),
        (RISING, {}, "still rising at the end. Resume the run with a larger total_steps."),
        (RISING, {"settings": {"total_minutes": 2}}, "a larger total_minutes."),
        (np.append(LEVEL[:-1], 30), {"noise": 0}, "fell from 100 to 30"),
        (np.append(LEVEL[:-12], [20] * 12), {"noise": 40, "episodes": 10}, "fell from"),
        (np.full(RECORDS, -200), {"noise": 0}, "never left -200"),
        (np.full(RECORDS, 500), {"noise": 0, "summary": {"against_random": {"verdict": "better"}}}, None),
        (np.full(RECORDS, -200), {"noise": 0, "summary": {"diagnoses": {"constant_reward": "..."}}}, None),
        (LEVEL, {"episodes": 0}, "No episode ended"),
        (LEVEL, {"metrics": FAR}, "KL 0.30"),
        (LEVEL, {"metrics": BAD_CRITIC}, "critic"),
        (LEVEL, {"metrics": {"reward_model/accuracy": 0.55}}, "55%"),
    ],
)
def test_a_hint_is_given_only_where_the_numbers_call_for_it(means, more, expected):
    assert [expected in hint for hint in hints(means, **more)] == [True] * bool(expected)


@pytest.mark.parametrize("episodes", [1, 10, 150])
def test_noise_is_neither_a_fall_nor_a_rise(episodes):
    assert not [hint for seed in range(20) for hint in hints(np.zeros(100), episodes=episodes, seed=seed)]


@pytest.mark.parametrize(
    ("metrics", "key", "value"),
    [(BAD_CRITIC, "reward.normalize", True), (FAR, "ppo.target_kl", 0.02)],
)
def test_a_setting_that_is_on_is_not_advised(metrics, key, value):
    assert key in hints(LEVEL, metrics)[0]
    assert key not in hints(LEVEL, metrics, {key: value})[0]


def test_an_entropy_bonus_is_advised_by_the_key_that_counts_at_the_end():
    assert "raise loss.entropy_coef" in hints(LEVEL, COLLAPSED)[0]
    assert "raise loss.entropy_final" in hints(LEVEL, COLLAPSED, {"loss.entropy_schedule": "linear"})[0]
    assert "loss." not in hints(LEVEL, {"train/entropy": COLLAPSED["train/entropy"]})[0]  # as in SAC


def test_the_limit_on_speed_is_work_and_never_waiting():
    spent = {"workers": {"env": 0.3, "acting": 0.1, "learning": 0, "waiting": 0.6}, "bottleneck": "workers"}
    assert "the env's own steps" in speed_limit(spent)
