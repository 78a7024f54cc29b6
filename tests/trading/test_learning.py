import pytest

from benchmarks.trading_signal import plant, trial

SHORT_RUN = {"total_steps": 200_000, "workers.count": 0, "trading.random_policies": 20}


@pytest.mark.parametrize(("signal", "found"), [("ar+0.3", "return"), ("trend60", "momentum:60")])
def test_a_short_run_learns_a_planted_signal(signal, found):
    summary, informed = trial("a3c_stock", plant(signal, 0), 0, SHORT_RUN)
    assert summary["evidence"]["inputs"][0] == found
    assert summary["test"]["sharpe"] >= 0.6 * informed


def test_noise_is_not_traded_though_the_trained_agent_would():
    summary, _ = trial("a3c_stock", plant("noise", 0), 0, SHORT_RUN)
    assert (summary["test"]["trades"], summary["evidence"]["fallback"]) == (1, "buys and holds")
    assert summary["trained_agent"]["turnover"] > 10


@pytest.mark.lengthy
@pytest.mark.parametrize(("algo", "signal"), [("a3c", "ar-0.3"), ("ppo", "ar+0.3"), ("a3c", "noise")])
def test_a_portfolio_learns_a_signal_between_tickers_and_none_in_noise(algo, signal):
    settings = SHORT_RUN | {"algo": algo, "portfolio.short": True, "trading.train_start": "2010-01-01"}
    summary, informed = trial("a3c_portfolio", plant(signal, 0, tickers=6, market=0.02), 0, settings)
    if signal == "noise":
        assert (summary["test"]["trades"], summary["verdict"]["outcome"] == "edge") == (0, False)
    else:
        assert summary["test"]["sharpe"] >= 0.6 * informed > 2
        assert abs(summary["test"]["beta"]) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("config", ["a3c_stock", "hogwild_stock"])
@pytest.mark.parametrize("signal", ["ar+0.3", "ar-0.3", "trend45"])
def test_the_shipped_configs_learn_the_planted_signal(config, signal):
    summary, informed = trial(config, plant(signal, 0), 0, {})
    assert summary["test"]["sharpe"] >= 0.6 * informed


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_random_walks_rarely_show_an_edge():
    outcomes = [trial("a3c_stock", plant("noise", seed), seed, {})[0]["verdict"]["outcome"] for seed in range(20)]
    assert outcomes.count("edge") <= 2
