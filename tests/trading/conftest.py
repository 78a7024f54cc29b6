import pytest

import a3c
from a3c_envs.synthetic import generate_prices
from tests.trading.helpers import frame_of


@pytest.fixture(scope="module")
def frames():
    return {bars.ticker: frame_of(bars) for bars in generate_prices(bars=500, tickers=3)}


@pytest.fixture
def backtest(tmp_path, frames):
    def run(rule, data=frames, **chosen):
        own = {"run_dir": tmp_path / f"backtest{len(list(tmp_path.iterdir()))}", "trading.random_policies": 20}
        return a3c.backtest(rule, own | {"trading.features": ["return"]} | chosen, data=data)

    return run
