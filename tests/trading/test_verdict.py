"""An edge is in the present tense, is possible in a market, and has a hurdle that suits the book."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import a3c
from a3c.trading.data.period import Period
from a3c.trading.judging.assessment import Assessment
from a3c.trading.judging.fading import ending_of
from a3c.trading.judging.fallback import weigh_evidence
from a3c.trading.judging.verdict import judge
from a3c.trading.reporting import tables
from a3c.trading.reporting.charts import BacktestCharts
from a3c.trading.reporting.outputs import CHART_POINTS, write_outputs
from a3c.trading.simulation.accounts import Accounts
from a3c.trading.simulation.metrics import rolling_sharpe, sharpe
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.rules import Rules
from tests.trading.helpers import PLAIN, PRICE_FIELDS, TINY, Leaning, Momentum, concluded, config_for, series
from tests.trading.test_statistics import NO_SKILL, noise


def gains(seed, *spells):
    """Each spell is a number of bars and their true Sharpe ratio."""
    random = np.random.default_rng(seed)
    return np.concatenate([random.normal(ratio / 252**0.5, 1, bars) for bars, ratio in spells]) / 100


@pytest.mark.parametrize(
    ("spells", "least", "most"),
    [
        ([(1200, 3)], 0, 3),
        ([(300, 12), (900, 4)], 0, 3),
        ([(500, 8), (700, -2)], 100, 100),
        ([(600, 4), (600, 0)], 85, 100),
        ([(1100, 8), (100, -2)], 97, 100),
        ([(400, 12), (400, 5), (400, 0)], 75, 100),
    ],
    ids=["steady", "weaker", "dead", "idle", "dead of late", "in two steps"],
)
def test_how_often_an_edge_is_said_to_have_ended(spells, least, most):
    assert least <= sum(ending_of(gains(seed, *spells)) is not None for seed in range(100)) <= most


def test_a_spell_in_cash_is_no_ending_until_it_is_a_third_of_the_test():
    steady = noise(1, annual_sharpe=3)
    assert ending_of(np.append(steady, np.zeros(100))) is None
    assert ending_of(np.append(steady, np.zeros(500))).bar == pytest.approx(1000, abs=150)


def test_the_markets_return_is_the_mean_of_the_listed_tickers():
    old = series([1, 2, 4, 6, 3], [1, 2, 4, 6, 3])
    young = series([1, 2, 1], [1, 2, 1], "YOUNG", old.times[1:4])
    assert Period([old, young], Rules(window=1), None, None).market_returns() == pytest.approx([1, 0, -0.5])


def dying(last_bar, **options):
    """Prices whose signal stops at that bar."""
    prices = []
    for before, after in zip(
        *(generate_prices(autocorrelation=each, bars=4000, **options) for each in (0.4, 0)), strict=True
    ):
        factor, is_early = before.close[last_bar] / after.close[last_bar], np.arange(4000) <= last_bar
        joined = {
            name: np.where(is_early, getattr(before, name), getattr(after, name) * factor) for name in PRICE_FIELDS
        }
        prices.append(replace(before, **joined))
    return prices


@pytest.mark.lengthy
@pytest.mark.parametrize("name", ["a3c_stock", "a3c_portfolio"])
def test_a_signal_that_dies_in_mid_test_is_no_edge_and_its_end_is_dated(tmp_path, name):
    prices = dying(3400, tickers=4)
    config = config_for(tmp_path, prices, name, **{"trading.test_fraction": 0.3, "portfolio.short": True})
    verdict = concluded(tmp_path, config, Momentum() if name == "a3c_stock" else Leaning(config))["verdict"]
    assert [key for key, passed in verdict["conditions"].items() if not passed] == ["checks"]
    assert (verdict["outcome"], verdict["sentence"][:16]) == ("inconclusive", "No edge any more")
    date = np.datetime64(re.search(r"ended around ([\d-]+)", verdict["sentence"])[1])
    assert abs(date - prices[0].times[3400]) < np.timedelta64(45, "D")


def test_the_report_shows_each_year_and_a_rolling_sharpe_ratio(tmp_path):
    run = a3c.train(config_for(tmp_path, generate_prices(), run_dir=str(tmp_path / "run")))
    equity = pd.read_csv(run.run_dir / "equity.csv", parse_dates=["date"], index_col="date")["agent"]
    returns = equity / equity.shift(fill_value=1) - 1
    years, rate = returns.groupby(returns.index.year), run.summary["period"]["bars_per_year"]
    assert [row["year"] for row in run.summary["years"]] == list(years.groups)
    for row, (_, own) in zip(run.summary["years"], years, strict=True):
        expected = len(own), (1 + own).prod() - 1, own.mean() / own.std() * rate**0.5
        assert (row["bars"], row["test"]["total_return"], row["test"]["sharpe"]) == pytest.approx(expected)
    stored = json.loads((run.run_dir / "backtest.json").read_text())
    drawn, rolling = BacktestCharts(stored["result"], stored["curves"]).rolling_sharpe().traces[0], returns.rolling(261)
    expected = (rolling.mean() / rolling.std() * rate**0.5).dropna()
    assert (drawn["x"][0], drawn["y"]) == (str(expected.index[0].date()), pytest.approx(expected.tolist(), abs=1e-5))
    page = (run.run_dir / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Each year", "Sharpe ratio over the last 261 bars"))


def test_a_rolling_sharpe_ratio_is_0_in_cash():
    returns = np.array([0.01, 0.03, 0, 0, 0])
    np.testing.assert_allclose(rolling_sharpe(returns, 2, 4), [np.nan, sharpe(returns[:2], 4), 2**0.5, 0, 0])


@pytest.mark.parametrize(("own", "outcome"), [(2, "edge"), (0.5, "inconclusive"), (-2, "worse")])
@pytest.mark.parametrize("market", [-3, 0, 4])
def test_a_neutral_books_hurdle_does_not_depend_on_the_market(own, market, outcome):
    verdict = judge(
        noise(0, annual_sharpe=own), noise(1, annual_sharpe=market), 252, random_sharpes=NO_SKILL, is_neutral=True
    )
    assert (verdict["outcome"], "buy-and-hold" in verdict["sentence"]) == (outcome, False)


def test_a_neutral_book_gets_no_credit_for_a_hidden_beta():
    market = noise(1, annual_sharpe=4)
    verdict = judge(market + noise(0), market, 252, random_sharpes=NO_SKILL, is_neutral=True)
    assert (verdict["conditions"]["cash"], verdict["outcome"]) == (True, "inconclusive")


@pytest.mark.parametrize(
    ("limits", "is_neutral"), [({"short": True}, True), ({"short": True, "max_net": 0.05}, True), ({}, False)]
)
def test_a_run_knows_whether_its_book_is_neutral(tmp_path, limits, is_neutral):
    rising = [
        replace(bars, **{name: getattr(bars, name) * 1.003 ** np.arange(2000) for name in PRICE_FIELDS})
        for bars in generate_prices(bars=2000, tickers=5, autocorrelation=0.2, volatility=0.012)
    ]
    config = config_for(tmp_path, rising, "a3c_portfolio", portfolio=limits)
    summary = concluded(tmp_path, config, Leaning(config))
    assert summary["verdict"]["market_neutral"] == is_neutral
    assert ("less buy-and-hold's" in tables.luck_table(summary).rows[0][0]) != is_neutral
    if is_neutral:
        assert (summary["test"]["sharpe"] < summary["buy_and_hold"]["sharpe"], summary["verdict"]["outcome"]) == (
            True,
            "edge",
        )


@pytest.mark.parametrize(("short", "fallback"), [(True, "stays in cash"), (False, None)])
def test_a_crash_on_the_validation_dates_does_not_excuse_a_neutral_books_loss(short, fallback):
    class Curve:
        def __init__(self, ratio):
            self.excess_returns, self.is_market_neutral = noise(0, annual_sharpe=ratio), short

    config = a3c.load_config("a3c_portfolio", {"portfolio.short": short})
    record = SimpleNamespace(evidence=["return"], risk_evidence=[])
    assert weigh_evidence(config, record, (Curve(-1), Curve(-3)))["fallback"] == fallback


@pytest.mark.parametrize(
    ("name", "options"),
    [("a3c_stock", {}), ("a3c_stock", {"tickers": 4}), ("a3c_portfolio", {"tickers": 8, "market": 0.05})],
)
def test_a_result_too_good_for_any_market_needs_vouching_for(tmp_path, name, options):
    prices = generate_prices(autocorrelation=0.8, bars=2000, **options)
    config = config_for(tmp_path, prices, name, **{"portfolio.short": True})
    agent = Momentum() if name == "a3c_stock" else Leaning(config)
    summary = concluded(tmp_path, config, agent)
    assert (summary["verdict"]["outcome"], "too good for any market" in summary["verdict"]["sentence"]) == (
        "inconclusive",
        True,
    )
    assert "trading.trusted_result" in summary["findings"][-1]["text"]
    assert concluded(tmp_path, config.updated({"trading.trusted_result": True}), agent)["verdict"]["outcome"] == "edge"


def test_vouching_for_an_idle_input_does_not_vouch_for_the_result(tmp_path):
    (bars,), names = (
        generate_prices(autocorrelation=0.8, bars=2000),
        {"data.features": ["x"], "data.trusted_features": ["x"]},
    )
    config = config_for(tmp_path, [bars], **names)
    pd.read_csv(config.data.path).assign(x=noise(0, 2000)).to_csv(config.data.path, index=False)
    assert "too good" in concluded(tmp_path, config, Momentum(features=4))["verdict"]["sentence"]


def test_a_generated_signal_needs_no_vouching(tmp_path):
    config = a3c.load_config("a3c_synthetic", TINY | PLAIN | {"trading.synthetic.autocorrelation": 0.8})
    assert concluded(tmp_path, config, Momentum())["verdict"]["outcome"] == "edge"


def test_a_page_gives_one_yearly_alpha(tmp_path):
    summary = concluded(tmp_path, config_for(tmp_path, generate_prices()), Momentum())
    (tested,) = (row[1] for row in tables.luck_table(summary).rows if row[0] == "Yearly alpha")
    assert summary["test"]["alpha"] > 1
    assert [tested] == tables.cells(summary["test"], ["alpha"])
    own, market = noise(0, 750, annual_sharpe=2.1), noise(1, 750, annual_sharpe=1.1)
    alpha = (1 + np.polyfit(market, own, 1)[1]) ** 252 - 1
    assert f"an alpha of {alpha:+.1%} a year" in judge(own, market, 252, random_sharpes=NO_SKILL)["sentence"]


@pytest.mark.parametrize(
    ("signs", "words"), [([1], {"long 100.0%", "short 100.0%"}), ([1, -1], {"long 50.0% and short 50.0%"})]
)
def test_a_chart_never_takes_a_long_and_a_short_for_flat(tmp_path, signs, words):
    prices, bars = generate_prices(bars=2 * CHART_POINTS + 111, volatility=0.002), 2 * CHART_POINTS + 100
    simulation = Accounts(
        Period(prices, Rules(window=10), None, None), config_for(tmp_path, prices, **{"trading.cost_bps": 0})
    )
    assessment = Assessment(simulation, {"test": [[sign * (-1.0) ** np.arange(bars)] for sign in signs]})
    write_outputs(tmp_path, assessment, assessment.result([], None))
    stored = json.loads((tmp_path / "backtest.json").read_text())
    assert set(BacktestCharts(stored["result"], stored["curves"]).positions()[0].traces[-1]["text"]) == words
    del stored["curves"]["tickers"][0]["gross"]  # as in a backtest that was stored with means
    assert "flat" not in BacktestCharts(stored["result"], stored["curves"]).positions()[0].traces[-1]["text"]


def test_alpha_is_tested_and_the_sentence_says_what_passed():
    random = np.random.default_rng(0)
    own, market = (
        0.01 * ((each - each.mean()) / each.std() + ratio / 252**0.5)
        for each, ratio in zip(random.normal(size=(2, 750)), (2.1, 1.1), strict=True)
    )
    neutral = judge(own, market, 252, random_sharpes=np.zeros(100))
    assert neutral["sharpe_difference"]["low"] < 0 < neutral["alpha"]["low"]
    assert neutral["alpha"]["estimate"] == pytest.approx(252 * np.polyfit(market, own, 1)[1])
    assert (neutral["outcome"], "alpha" in neutral["sentence"]) == ("edge", True)
    lucky = judge(own, market, 252, random_sharpes=np.full(100, 3))
    assert lucky["sentence"].endswith(
        "It beat buy-and-hold and cash, but not clearly random policies that trade as much."
    )
    levered = judge(3 * market + 0.3 * (own - own.mean()) + 1e-4, market, 252, random_sharpes=np.zeros(100))
    assert (levered["conditions"]["buy_and_hold"], levered["outcome"]) == (False, "inconclusive")
