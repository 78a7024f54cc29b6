import pytest

from benchmarks.trading_signal import trial


def test_a_short_run_starts_to_learn_the_planted_signal():
    summary, informed = trial("a3c_stock", 0.3, 0, {"total_steps": 200_000, "workers.count": 0})
    assert summary["test"]["sharpe"] >= 0.5 * informed


@pytest.mark.slow
@pytest.mark.parametrize("config", ["a3c_stock", "hogwild_stock"])
@pytest.mark.parametrize("autocorrelation", [0.3, -0.3])
def test_the_shipped_configs_learn_the_planted_signal(config, autocorrelation):
    summary, informed = trial(config, autocorrelation, 0, {})
    assert summary["test"]["sharpe"] >= 0.6 * informed
    assert summary["verdict"]["outcome"] == "edge"


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_random_walks_rarely_show_an_edge():
    outcomes = [trial("a3c_stock", 0, seed, {})[0]["verdict"]["outcome"] for seed in range(20)]
    assert outcomes.count("edge") <= 2
