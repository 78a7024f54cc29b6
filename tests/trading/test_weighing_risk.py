"""The reward that pays for the Sharpe ratio, and positions that are sized by a forecast of risk."""

from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch

import a3c
from a3c.config.sections import ModelConfig
from a3c.trading.data.loading import load_dataset
from a3c.trading.record import Record, new_record
from a3c.trading.simulation.worker_envs import TradingEnvs
from a3c.trading.task import TradingTask
from a3c.vector import EnvSource
from a3c_envs.series import InterestRates
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.evidence import Samples, find_evidence
from a3c_envs.trading.ledger import Costs, Ledger, Moves
from a3c_envs.trading.market import Market
from a3c_envs.trading.rewards import Rewards
from a3c_envs.trading.rules import Rules
from a3c_envs.trading.scaler import Scaler
from a3c_envs.trading.screening import evidence_by_risk
from a3c_envs.trading.sizing import RiskForecast
from benchmarks.trading_signal import informed_sharpe, plant, trial
from tests.kernels.test_acting import assert_same_play
from tests.trading.helpers import Constant, concluded, config_for, frame_of, predicted

SCREENED = {"trading.features": ["return", "range", "volatility:20"], "trading.screen": True}
STOCK_FEATURES = a3c.load_config("a3c_stock").trading.features


@pytest.mark.parametrize(("interest", "aversion"), [(0, 1.5 * 0.005 / 0.00025), (0.006, 0)])
def test_the_aversion_of_auto_by_hand(interest, aversion):
    """Half the accounts gain 2% and half lose 1%. With interest of 0.6% a bar they do not beat cash."""
    logs, rewards = np.resize([0.02, -0.01], 200), Rewards(200, Rules(risk_aversion="auto"))
    ledger, one = Ledger(200, 1), np.ones((200, 1))
    moves = Moves(one, np.exp(logs)[:, None], one, 0 * one, interest * one)
    bar = ledger.advance(one, moves, Costs(0, 0, fills_at_close=True))
    assert rewards.of_accounts(bar, ledger.equity) == pytest.approx(logs)
    rewards.adapt(bar)
    assert rewards.of_accounts(bar, ledger.equity) == pytest.approx(logs - aversion / 2 * logs**2)


@pytest.mark.parametrize("aversion", ["auto", 30.0])
def test_the_kernel_sizes_and_pays_as_the_env_does(aversion):
    torch.manual_seed(0)
    (bars,) = generate_prices(bars=300, trend=0.5, trend_bars=300, seed=1)
    bars = replace(bars, interest=InterestRates.constant(0.1))
    side = np.sign(bars.close[-1] - bars.close[0])
    rules = Rules(window=3, risk_aversion=aversion, positions=(0, side), episode_bars=9)
    scaler = replace(Scaler.fit([bars], ["return", "range"]), risk=RiskForecast((5,), (False,), (0.2, 0.5), 0.05))
    market = Market.build([bars], scaler, rules)
    assert len(set(market.sizes)) > 3
    envs = TradingEnvs(1, rules=rules, **market._asdict())
    policy = a3c.ActorCritic(envs.observation_space, envs.action_space, ModelConfig(hidden=[]))
    torch.nn.init.zeros_(policy.policy_head.weight)
    assert_same_play(policy, EnvSource(partial(TradingEnvs, rules=rules), market._asdict()), 30, 20, 2, 2e-7)


def test_sizes_by_hand():
    """Four times the volatility gives an eighth. The band holds a size through small changes, within one ticker."""
    forecast, risks = RiskForecast((), (), (), band=np.log(2)), np.log([0.5, 8, 4, 2.5, 0.5, 4, 1e6])
    is_first = np.array([1, 0, 0, 0, 0, 1, 0], bool)
    assert forecast.sizes(risks, is_first) == pytest.approx([1, 0.125, 0.125, 0.125, 1, 0.125, 0.1], abs=0.006)


def samples_of(seed, returns_of, count=4000):
    random, dates = np.random.default_rng(seed), np.arange(count)
    inputs = random.normal(size=(count, 8)).astype(np.float32)
    returns = 0.01 * returns_of(inputs, random.standard_t(4, count))
    return Samples(inputs.__getitem__, dates, dates.astype("datetime64[D]"), returns), inputs


def test_the_forecast_finds_what_sets_the_volatility_and_nothing_in_noise():
    samples, _ = samples_of(0, lambda x, noise: noise * np.exp(0.5 * x[:, 2] + 0.4 * np.abs(x[:, 5])))
    forecast = RiskForecast.fit(samples)
    assert (forecast.inputs, forecast.is_absolute) == ((2, 5), (False, True))
    assert forecast.weights[1:] == pytest.approx((0.5, 0.4), abs=0.08)
    assert sum(bool(RiskForecast.fit(samples_of(seed, lambda x, noise: noise)[0])) for seed in range(40)) <= 1


def test_weights_uncover_a_signal_in_calm_bars_and_take_no_drift_for_one():
    def evidence(mean, is_weighted):
        samples, x = samples_of(1, lambda x, noise: np.where(x[:, 0] > 0, 10 * noise, noise) + mean(x))
        weights = np.where(x[:, 0] > 0, 0.01, 1) if is_weighted else 1.0
        return [term.inputs for term in find_evidence(samples, weights=weights)]

    assert (evidence(lambda x: 0.2 * x[:, 3], False), evidence(lambda x: 0.2 * x[:, 3], True)[0]) == ([], (3,))
    assert evidence(lambda x: 0.5, True) == []


def test_the_screen_finds_an_effect_that_holds_only_in_rare_calm_spells(tmp_path):
    prices = plant("calm_momentum", 103).prices
    config = config_for(tmp_path, prices, **{"trading.screen": True, "trading.features": STOCK_FEATURES})
    assert "return" in new_record(config, load_dataset(config.data, config.trading)).evidence


def test_both_searches_together_pass_noise_no_more_often_than_one():
    def passes(seed):
        samples, x = samples_of(seed, lambda x, noise: np.where(x[:, 0] > 0, 3 * noise, noise), 400)
        return bool(evidence_by_risk(samples, np.where(x[:, 0] > 0, 1 / 9, 1)))

    assert sum(map(passes, range(100))) <= 8


@pytest.mark.parametrize(("autocorrelation", "best_steps"), [(0.3, 3072), (0, 1024)])
def test_with_evidence_the_latest_policy_within_one_error_is_the_best(
    tmp_path, monkeypatch, autocorrelation, best_steps
):
    """The validation dates span four years, so the error is 0.5."""
    scores = iter([2.0, 1.0, 1.55])
    monkeypatch.setattr(TradingTask, "validate", lambda *_: {"validation/sharpe": next(scores, 1.45)})
    prices = generate_prices(bars=6960, autocorrelation=autocorrelation, seed=1)
    summary = a3c.train(config_for(tmp_path, prices, **SCREENED, **{"trading.run_test": False})).summary
    assert (bool(summary["evidence"]["inputs"]), summary["best"]["env_steps"]) == (autocorrelation > 0, best_steps)


@pytest.fixture(scope="module")
def planted():
    return plant("calm_and_wild", 100)


def test_a_run_times_risk_in_its_test_in_predict_and_in_the_env(tmp_path, planted):
    config = config_for(tmp_path, planted.prices, **SCREENED, **{"trading.fallback": "hold"})
    summary = concluded(tmp_path, config, Constant(1))
    assert summary["evidence"]["fallback"] == "buys and holds, sized by risk"  # its sizes are not the agent's skill
    informed = informed_sharpe(config, planted, summary["split"]["test_start"])
    assert summary["buy_and_hold"]["sharpe"] < 0.8 * informed < summary["test"]["sharpe"]

    frame, trades = frame_of(planted.prices[0]), pd.read_csv(tmp_path / "trades.csv")
    for trade in trades[-3:].itertuples():
        known = {"SYN2": frame[frame.index < trade.date][-400:]}
        assert predicted(config, Constant(1), tmp_path, known)[0]["target"] == trade.to_position
    assert "volatility:20 needs" in predicted(config, Constant(1), tmp_path, {"SYN2": frame[-15:]})[0]["warnings"][0]

    options = {"features": config.trading.features, "screen": True, "period": "test", "episode_bars": 10**6}
    env = gym.make("a3c_envs:Trading-v0", path=config.data.path, **options)
    env.reset(seed=0)
    infos = [env.step(2)[-1] for _ in range(summary["period"]["bars"])]
    assert infos[-1]["total_profit"] == pytest.approx(summary["test"]["total_return"])


@pytest.mark.parametrize("chosen", [{"size_by_risk": False}, {"volatility_target": 0.1}, {"cost_bps": 900}])
def test_no_sizing_where_it_is_off_replaced_or_too_dear(tmp_path, planted, chosen):
    config = config_for(tmp_path, planted.prices, **SCREENED, trading=chosen | {"run_test": False})
    assert concluded(tmp_path, config, Constant(1))["evidence"]["risk_inputs"] == []
    assert Record.load(tmp_path).scaler.risk is None


def test_a_loaded_policy_says_that_it_lacks_the_sizes(tmp_path, planted, caplog):
    chosen = {"run_dir": tmp_path / "run", "total_steps": 256, "trading.run_test": False}
    a3c.load_policy(a3c.train(config_for(tmp_path, planted.prices, **SCREENED | chosen)).run_dir)
    assert "the run sized them by risk" in caplog.text


@pytest.mark.lengthy
def test_an_agent_that_is_paid_for_its_sharpe_ratio_waits_for_a_rare_signal():
    def result(aversion):
        chosen = {"workers.count": 0, "trading.random_policies": 20, "trading.risk_aversion": aversion}
        summary, informed = trial("a3c_stock", plant("large_moves", 0), 0, chosen)
        return summary["test"]["sharpe"] / informed, summary["test"]["exposure"]

    (share, exposure), (plain_share, plain_exposure) = result("auto"), result(0)
    assert (share > 0.8 > plain_share, exposure < 0.25 < plain_exposure) == (True, True)
