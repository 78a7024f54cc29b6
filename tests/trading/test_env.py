import subprocess
import sys
from dataclasses import fields, replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import InvalidAction, ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from a3c.trading.settings.trading import TradingConfig
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.env import TradingEnv, TradingVectorEnv
from a3c_envs.trading.ledger import Costs, replay
from a3c_envs.trading.market import Market
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler
from tests.trading.helpers import EVERY_FEATURE, PRICE_FIELDS, rows, scrambled_after, series

ID = "a3c_envs:Trading-v0"
SHORT, FLAT, LONG = range(3)
ONE_BAR = EVERY_FEATURE[:5]


def market_of(prices, window, scaler=None, **costs):
    return Market.build(prices, scaler or Scaler.fit(prices, ONE_BAR), Rules(window=window, **costs))


def play(env, actions):
    observations, rewards = [env.reset(seed=0)[0]], []
    for action in actions:
        observation, reward, terminated, truncated, info = env.step(action)
        observations.append(observation)
        rewards.append(reward)
        if terminated or truncated:
            break
    return np.array(observations), np.array(rewards), (terminated, truncated), info


def test_the_registered_env_passes_check_env_on_the_sample():
    check_env(gym.make(ID).unwrapped)


def test_the_registered_vector_env_is_native():
    env = gym.make_vec(ID, 5, prices=generate_prices(bars=400), window=4, positions=(0, 1), period="test")
    assert isinstance(env, TradingVectorEnv)
    assert env.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
    assert env.single_action_space.n == 2
    assert env.reset(seed=0)[0] in env.observation_space


def test_a_worker_needs_neither_torch_nor_pandas():
    code = "import sys, a3c_envs.trading.env; print({'a3c', 'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_env_and_the_config_have_the_same_defaults():
    config = TradingConfig()
    assert {field.name: getattr(config, field.name) for field in fields(Rules)} == vars(Rules())
    assert gym.make(ID).observation_space.shape == (config.window * len(config.features) + 1,)


@pytest.mark.parametrize("last_known", [5, 6, 40, 98])
def test_changing_prices_after_t_changes_no_observation_up_to_t(last_known):
    (bars,) = generate_prices(bars=100)
    scaler, rules = Scaler.fit([bars], EVERY_FEATURE), Rules(window=5, episode_bars=1000)
    actions = np.random.default_rng(0).integers(3, size=100)
    before, after = (
        play(TradingEnv(market_of([each], 5, scaler), rules), actions)[0]
        for each in (bars, scrambled_after(bars, last_known))
    )
    known = last_known - rules.window + 1
    np.testing.assert_array_equal(before[:known], after[:known])
    assert not np.array_equal(before[known], after[known])


def test_observations_do_not_depend_on_the_level_of_prices_or_volume():
    (bars,) = generate_prices(bars=100)
    scaled = replace(bars, volume=bars.volume * 7, **{name: getattr(bars, name) * 1000 for name in PRICE_FIELDS})
    scaler = Scaler.fit([bars], EVERY_FEATURE)
    np.testing.assert_allclose(scaler.transform(bars), scaler.transform(scaled), atol=1e-5)


def test_own_columns_are_observed_and_undefined_features_are_zero():
    bars = replace(series([1] * 9, [1] * 9), features={"pe": np.arange(9.0)})
    observation = TradingEnv(market_of([bars], 1), Rules(window=1)).reset(seed=0)[0]
    assert observation.tolist() == pytest.approx([0, 0, 0, 0, 0, -3.5 / np.arange(8).std(), 0])


def test_rewards_sum_to_log_equity_and_match_the_backtest():
    market, rules = market_of(generate_prices(bars=300), 10, cost_bps=20, borrow_fee=0.3), Rules(episode_bars=1000)
    actions = np.random.default_rng(0).integers(3, size=100).repeat(3)
    observations, rewards, ending, info = play(TradingEnv(market, rules), actions)
    targets = actions[: len(rewards)] - 1.0
    assert (len(rewards), ending) == (289, (False, True))
    assert observations[:, -1].tolist() == [0, *targets]
    assert rewards.sum() == pytest.approx(np.log1p(info["total_profit"]), abs=1e-12)
    np.testing.assert_allclose(
        np.exp(rewards.cumsum()),
        replay(targets, market.moves[10:], Costs(0.002, 0.3), market.can_fill()[10:]).equity,
        1e-12,
    )


def test_ruin_terminates_and_keeps_the_identity():
    prices = [100, 100, 100, 150, 400, 400]
    env = TradingEnv(market_of([series(prices, prices)], 1), Rules(window=1))
    _, rewards, ending, info = play(env, [SHORT] * 4)
    assert (len(rewards), ending) == (3, (True, False))
    assert rewards.sum() == pytest.approx(np.log(0.01))
    assert info["total_profit"] == pytest.approx(-0.99)


def test_current_profit_is_that_of_the_open_position():
    bars = series([1, 1, 100, 110, 120, 90], [1, 1, 110, 120, 90, 95])
    env = TradingEnv(market_of([bars], 1, cost_bps=0, borrow_fee=0), Rules(window=1))
    env.reset(seed=0)
    profits = [env.step(action)[4] for action in (LONG, LONG, SHORT, FLAT)]
    assert [info["curr_profit"] for info in profits] == pytest.approx([0.1, 0.2, 0.25, 0])
    assert [info["total_profit"] for info in profits] == pytest.approx([0.1, 0.2, 0.5, 0.5])


def test_vector_episodes_restart_in_the_same_step_and_keep_the_identity():
    long, short = generate_prices(bars=60, tickers=2)
    env = TradingVectorEnv(64, market_of([long, rows(short, slice(9))], 3), Rules(window=3, episode_bars=12))
    env.reset(seed=0)
    random, totals, ages, lengths = np.random.default_rng(0), np.zeros(64), np.zeros(64, int), set()
    for _ in range(100):
        actions = random.integers(3, size=64)
        observations, rewards, terminated, truncated, info = env.step(actions)
        totals, ages = totals + rewards, ages + 1
        assert not terminated.any()
        if truncated.any():
            np.testing.assert_allclose(np.expm1(totals), info["final_info"]["total_profit"], atol=1e-12)
            assert info["final_obs"][:, -1].tolist() == (actions - 1).tolist()
            assert not observations[truncated, -1].any()
            lengths |= set(ages[truncated])
            totals[truncated], ages[truncated] = 0, 0
    assert lengths == {12, 5}


def test_every_window_of_every_ticker_is_drawn_and_seeds_differ():
    env = TradingVectorEnv(2000, market_of(generate_prices(bars=20, tickers=2), 3), Rules(window=3, episode_bars=5))
    first = env.reset(seed=0)[0]
    assert len(np.unique(first, axis=0)) == 2 * (20 - 3 - 5)
    assert np.array_equal(first, env.reset(seed=0)[0])
    assert not np.array_equal(first, env.reset(seed=1)[0])


def test_misuse_is_refused():
    market = market_of(generate_prices(bars=30), 10)
    single, vector = TradingEnv(market, Rules(episode_bars=1)), TradingVectorEnv(2, market, Rules())
    single.reset(seed=0)
    vector.reset(seed=0)
    with pytest.raises(InvalidAction):
        single.step(-1)
    with pytest.raises(InvalidAction):
        vector.step(np.array([0, -1]))
    single.step(LONG)
    with pytest.raises(ResetNeeded):
        single.step(LONG)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "window"),
        ({"window": 500}, "501 earlier bars"),
        ({"positions": [1, 1]}, "positions"),
        ({"cost_bps": -1}, "cost_bps"),
        ({"features": ["adx"]}, "adx"),
        ({"features": ["rsi:1"]}, "look-back"),
        ({"period": "valid"}, "period"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make(ID, prices=generate_prices(bars=200), **options)
