"""Markets with no signal seldom pass the screen, and get no edge."""

from dataclasses import replace

import numpy as np
import pytest

from a3c_envs.portfolio.allocation import Limits
from a3c_envs.portfolio.panel import Panel, Peers
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.evidence import Samples, find_evidence
from a3c_envs.trading.market import Market
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler
from benchmarks.false_edges import CONFIGS, trial
from tests.trading.helpers import PRICE_FIELDS, rows

FEATURES, RULES = ("return", "momentum:20", "volatility:20", "day_of_week"), Rules(window=2)


def crashed(prices):
    factor = np.where(np.arange(len(prices[0].times)) < 300, 1, 0.75)
    return [replace(prices[0], **{name: getattr(prices[0], name) * factor for name in PRICE_FIELDS}), *prices[1:]]


def with_a_coin(prices):
    days = prices[0].times[0] + np.arange(len(prices[0].times)) * np.timedelta64(1, "D")
    coin, *stocks = (replace(bars, times=days) for bars in prices)
    return [coin, *(rows(bars, np.is_busday(days.astype("datetime64[D]"))) for bars in stocks)]


@pytest.mark.parametrize("kind", ["accounts", "long only", "neutral"])
@pytest.mark.parametrize(("change", "tickers"), [(crashed, 6), (with_a_coin, 2), (with_a_coin, 4)])
def test_an_outlier_or_another_calendar_is_no_evidence(kind, change, tickers):
    def evidence(seed):
        prices = change(
            generate_prices(autocorrelation=0, volatility=0.01, market=0.01, bars=700, tickers=tickers, seed=seed)
        )
        scaler = Scaler.fit(prices, FEATURES)
        if kind == "accounts":
            return find_evidence(Market.build(prices, scaler, RULES).samples(prices))
        panel = Panel.build(prices, RULES)
        return Peers.build(prices, panel, scaler, RULES.window).evidence(panel, Limits(short=kind == "neutral"))

    assert sum(bool(evidence(seed)) for seed in range(20)) <= 3


def test_an_outlier_is_no_evidence_for_an_input_that_happens_to_be_0_beside_it():
    random, dates = np.random.default_rng(0), np.arange(400)
    returns, inputs = random.normal(0, 0.01, 400), np.ones((400, 1), np.float32)
    returns[:3], inputs[:3] = -0.3, 0
    returns[3:] += 0.01
    assert find_evidence(Samples(inputs.__getitem__, dates, dates.astype("datetime64[D]"), returns)) == []


@pytest.mark.lengthy
@pytest.mark.timeout(300)
def test_a_part_of_the_benchmark():
    quick = {"total_steps": 20_000, "trading.validation_interval": 10_000, "trading.random_policies": 20}
    trials = [trial(seed, kind, quick) for seed in range(2000, 2006) for kind in CONFIGS]
    assert len({trait for each in trials for trait in each.traits}) >= 10
    assert [each for each in trials if each.refusal or each.outcome == "edge"] == []
    assert sum(bool(each.evidence) for each in trials) <= 2
