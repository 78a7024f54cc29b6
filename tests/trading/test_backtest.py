from dataclasses import replace

import numpy as np
import pytest

from a3c.trading.data.period import Period
from a3c.trading.simulation import account_baselines
from a3c.trading.simulation.account_planner import AccountPlanner
from a3c.trading.simulation.accounts import AccountsBacktest
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.env import TradingEnv
from a3c_envs.trading.ledger import Costs
from a3c_envs.trading.market import Market
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler
from tests.trading.helpers import Momentum, Remembering, rows, scrambled_after, series

FEATURES = ("return", "range", "volume")
RULES = Rules(window=3, episode_bars=10**6)
RISK_RULES = {"volatility_target": 0.2, "stop_loss": 0.02, "stop_bars": 3, "cost_bps_by_ticker": {"syn1": 30}}


@pytest.mark.parametrize("risk", [{}, RISK_RULES], ids=["plain", "risk rules"])
@pytest.mark.parametrize(
    ("agent", "tickers", "bars"),
    [(Momentum(threshold=1), 2, 5000), (Momentum(threshold=1), 70, 100), (Remembering(), 3, 200)],
    ids=["looked up", "many tickers", "recurrent"],
)
def test_the_backtest_decides_and_earns_as_the_env_does(agent, tickers, bars, risk):
    rules = replace(RULES, **risk)
    prices = [rows(each, slice(bars - n)) for n, each in enumerate(generate_prices(bars=bars, tickers=tickers))]
    scaler, period = Scaler.fit(prices, FEATURES), Period(prices, RULES, None, None)
    plan = AccountPlanner(period.excerpts, scaler, rules).plan(agent)
    accounts = AccountsBacktest(period, [plan], list(map(rules.costs, rules.costs_of(period.tickers)))).accounts
    for index in (0, tickers - 1):
        env = TradingEnv(Market.build([prices[index]], scaler, rules), rules)
        observation, state, positions, ended = env.reset(seed=0)[0], agent.initial_state(1), [], False
        while not ended:
            (action,), state = agent.act(observation[None], state)
            observation, _, _, ended, info = env.step(action)
            positions.append(action - 1)
        assert (plan[index].tolist() == positions) == (not risk)
        assert accounts[index].equity[-1] == pytest.approx(1 + info["total_profit"], rel=1e-10)


def test_limited_memory_restarts_a_recurrent_policy():
    prices = generate_prices(bars=300)
    planner = AccountPlanner(prices, Scaler.fit(prices, FEATURES), RULES)
    (whole,), (pieces,) = planner.plan(Remembering()), planner.plan(Remembering(), max_memory=50)
    assert len(whole) == len(pieces)
    assert np.array_equal(whole[:50], pieces[:50])
    assert 0.7 < np.mean(whole == pieces) < 1


def test_a_late_ticker_is_cash_until_it_starts_and_an_early_one_keeps_its_value():
    early = series([2, 2, 1, 2], [2, 1, 2, 3], "EARLY")
    late = series([3, 2, 1, 1], [3, 2, 1, 0.5], "LATE", times=early.times + np.timedelta64(2, "D"))
    period = Period([early, late], Rules(window=1), None, None)
    portfolio = AccountsBacktest(period, [account_baselines.constant(period, 1)], [Costs(0, 0)] * 2)
    assert portfolio.equity == pytest.approx([1.5, 2, 2, 1.75])


def test_activity_figures():
    flat = series([1] * 6, [1] * 6)
    period = Period(
        [replace(flat, close=flat.close + 1e-9 * np.arange(6), raw_close=np.arange(1.0, 7))],
        Rules(window=1),
        None,
        None,
    )
    portfolio = AccountsBacktest(period, [[np.array([1, 1, -1, 0.0])]], [Costs(0, 0)] * 1)
    figures = portfolio.figures(portfolio, 100)
    assert (figures["trades"], figures["exposure"], figures["turnover"]) == pytest.approx((3, 0.75, 4 / 4 * 100))


def test_accounts_on_different_calendars_count_equally():
    (coin,), days = (
        generate_prices(bars=702),
        np.datetime64("2019-12-30", "us") + np.arange(702) * np.timedelta64(1, "D"),
    )
    coin = replace(coin, times=days)
    period = Period(
        [coin, rows(coin, np.is_busday(days.astype("datetime64[D]")), ticker="STOCK")], Rules(window=1), None, None
    )
    held, half = (
        AccountsBacktest(period, [[np.ones(700), np.full(500, stock)]], [Costs(0, 0)] * 2).activity(350)
        for stock in (1.0, 0.0)
    )
    assert held == pytest.approx({"turnover": 0.5, "exposure": 1, "trades": 2})  # all is bought once in two years
    assert half == pytest.approx({"turnover": 0.25, "exposure": 0.5, "trades": 1})


def test_the_moving_average_rule_acts_on_the_previous_close():
    closes = [5, 5, 6, 7, 3, 3, 9, 9]
    (plan,) = account_baselines.moving_average(Period([series(closes, closes)], Rules(window=1), None, None), 3)
    assert plan.tolist() == [0, 1, 1, 0, 0, 1]


def test_the_moving_average_rule_uses_earlier_history_and_no_later_prices():
    (bars,) = generate_prices(bars=400)
    start = str(bars.times[200])
    (whole,) = account_baselines.moving_average(Period([bars], Rules(window=1), None, None), 50)
    (late,) = account_baselines.moving_average(Period([scrambled_after(bars, 300)], Rules(window=1), start, None), 50)
    assert np.array_equal(whole[198:300], late[:102])


def test_random_policies_keep_the_agents_turnover_and_exposure():
    targets = np.random.default_rng(0).choice([-1.0, 0, 1], 80, p=[0.1, 0.3, 0.6]).repeat(5)
    policies = [plans[0][0] for plans in account_baselines.random_timing([[targets]], 30)]
    assert len({policy.tobytes() for policy in policies} - {targets.tobytes()}) > 25
    for policy in policies:
        assert sorted(policy) == sorted(targets)
        assert abs(np.count_nonzero(np.diff(policy)) - np.count_nonzero(np.diff(targets))) <= 1


def test_random_policies_know_nothing_of_the_agents_timing():
    spells = np.array([1.0, -1, 1, -1, 1])
    one, other = (
        [plans[0][0].tolist() for plans in account_baselines.random_timing([[spells.repeat(lengths)]], 10)]
        for lengths in ([30, 5, 5, 25, 10], [2, 20, 40, 10, 3])
    )
    assert one == other
