import subprocess
import sys

import numpy as np
import pytest

import a3c
from a3c_envs.prices import read_prices
from a3c_envs.synthetic import generate_prices


@pytest.mark.parametrize("autocorrelation", [0.3, 0.0, -0.3])
def test_returns_have_the_volatility_and_autocorrelation_asked_for(autocorrelation):
    (bars,) = generate_prices(autocorrelation=autocorrelation, bars=40_000)
    returns = np.diff(np.log(bars.close))
    assert returns.std() == pytest.approx(0.015, rel=0.02)
    assert np.corrcoef(returns[1:], returns[:-1])[0, 1] == pytest.approx(autocorrelation, abs=0.02)


def test_the_command_writes_a_file_that_reads_back_cleanly(tmp_path):
    path = tmp_path / "prices.csv"
    arguments = [path, "--bars", "300", "--tickers", "2", "--autocorrelation", "-0.3", "--seed", "4"]
    subprocess.run([sys.executable, "-m", "a3c_envs.synthetic", *arguments], check=True)
    made = generate_prices(bars=300, tickers=2, autocorrelation=-0.3, seed=4)
    for read, expected in zip(read_prices(path), made, strict=True):
        assert (read.ticker, read.warnings) == (expected.ticker, ())
        np.testing.assert_allclose(read.open, expected.open, rtol=1e-12)
    assert not np.array_equal(made[0].close, made[1].close)


def test_the_synthetic_config_is_the_default_config_with_other_prices():
    assert a3c.load_config("a3c_synthetic", {"trading.synthetic": None}) == a3c.load_config("a3c_stock")
