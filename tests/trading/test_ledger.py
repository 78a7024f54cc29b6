import backtrader as bt
import numpy as np
import pandas as pd
import pytest

from a3c_envs.prices import read_prices
from a3c_envs.synthetic import generate_prices
from a3c_envs.trading.ledger import EQUITY_FLOOR, Costs, apply_floor, price_moves, replay, settle
from tests.trading.helpers import Momentum, concluded, config_for, series

FREE = Costs(0, 0)


def run(opens, closes, targets, costs=FREE):
    bars = series(opens, closes)
    return replay(np.array(targets, float), price_moves(bars.times, bars.open, bars.close), costs)


def test_orders_fill_at_the_next_open_and_the_old_position_earns_the_gap():
    statement = run([100, 110, 132], [100, 121, 66], [1, 0])
    assert statement.equity == pytest.approx([121 / 110, 132 / 110])


def test_a_round_trip_pays_on_each_side():
    statement = run([100] * 3, [100] * 3, [1, 0], Costs(0.001, 0))
    assert statement.equity == pytest.approx([1 / 1.001, 0.999 / 1.001], rel=1e-14)


def test_a_held_short_is_not_rebalanced():
    statement = run([100, 100, 150, 50], [100, 150, 50, 100], [-1, -1, -1])
    assert statement.equity == pytest.approx([0.5, 1.5, 1.0])
    assert np.count_nonzero(statement.traded) == 1


def test_only_shorts_pay_the_borrow_fee():
    flat = [100] * 4
    assert run(flat, flat, [-1, -1, 0], Costs(0, 0.365)).equity == pytest.approx([1, 0.999, 0.998])
    assert run(flat, flat, [1, 1, 0], Costs(0, 0.365)).equity == pytest.approx([1, 1, 1])


@pytest.mark.parametrize(
    ("opens", "closes"),
    [([100, 100, 100, 90], [100, 100, 300, 50]), ([100, 100, 300, 90], [100, 100, 100, 50])],
    ids=["during the bar", "by a gap that then closes"],
)
def test_a_ruined_account_stays_at_the_floor(opens, closes):
    statement = run(opens, closes, [-1, -1, 1])
    assert statement.equity.tolist() == [1, EQUITY_FLOOR, EQUITY_FLOOR]
    assert statement.position.tolist() == [-1, -1, 0]


def test_a_whole_history_at_once_equals_a_bar_at_a_time():
    (bars,) = generate_prices(bars=1500, volatility=0.01)
    moves, costs = price_moves(bars.times, bars.open, bars.close), Costs(0.001, 0.2)
    targets = np.random.default_rng(0).choice([-1.5, -1, 0, 0.5, 1, 2], len(moves)).repeat(7)[: len(moves)]
    exposure, held, equity, stepped = np.zeros(1), np.zeros(1), np.ones(1), []
    for target, move in zip(targets[:, None], moves[:, None], strict=True):
        settlement = settle(exposure, held, target, move, costs)
        equity, _ = apply_floor(equity, settlement)
        exposure, held = settlement.holding / settlement.at_close, target
        stepped.append(equity[0])
    assert min(stepped) > EQUITY_FLOOR
    np.testing.assert_allclose(replay(targets, moves, costs).equity, stepped, rtol=1e-12)


class MarkedToMarket(bt.CommInfoBase):
    """Backtrader charges interest on a short's entry value. Brokers, and the ledger, use its last close."""

    def get_credit_interest(self, data, pos, dt):
        days = (dt.date() - pos.datetime.date()).days
        return days * self.p.interest / 365 * max(-pos.size, 0) * data.close[-1]


def backtrader_equity(bars, orders, rate, borrow_fee):
    """`orders` maps a date to the shares filled at its open; each is sent at the close before."""
    dates = pd.DatetimeIndex(bars.times)
    values = []

    class Replay(bt.Strategy):
        def next(self):
            values.append(self.broker.getvalue())
            if len(self) < len(dates) and (shares := orders.get(dates[len(self)])):
                (self.buy if shares > 0 else self.sell)(size=abs(shares))

    cerebro = bt.Cerebro(stdstats=False)
    frame = pd.DataFrame({name: getattr(bars, name) for name in ("open", "high", "low", "close")}, dates)
    cerebro.adddata(bt.feeds.PandasData(dataname=frame))
    # Spare cash keeps its margin check from refusing an order that spends exactly all the equity.
    cerebro.broker.setcash(1 + 10)
    fees = {"commission": rate, "interest": borrow_fee, "commtype": bt.CommInfoBase.COMM_PERC}
    cerebro.broker.addcommissioninfo(MarkedToMarket(stocklike=True, percabs=True, **fees))
    cerebro.addstrategy(Replay)
    cerebro.run()
    return pd.Series(values, dates) - 10


def test_equity_equals_backtrader_replaying_trades_csv(tmp_path):
    prices = [bars for bars in read_prices(None) if bars.ticker in ("AAPL", "IBM")]
    # Training dates, which take in the two splits and AAPL's halving.
    dates = {"trading.validation_start": "2000-05-01", "trading.test_start": "2000-06-01"}
    config = config_for(tmp_path, prices, **dates, **{"trading.test_end": "2005-06-01", "trading.borrow_fee": 0.05})
    concluded(tmp_path, config, Momentum(threshold=0.7))
    trades = pd.read_csv(tmp_path / "trades.csv", parse_dates=["date"])
    ours = pd.read_csv(tmp_path / "equity.csv", parse_dates=["date"], index_col="date")["agent"]
    assert len(trades) > 300
    assert {-1, 1} <= set(trades["to_position"])

    orders = {ticker: dict(zip(rows["date"], rows["shares"], strict=True)) for ticker, rows in trades.groupby("ticker")}
    theirs = sum(backtrader_equity(bars, orders[bars.ticker], 0.0005, 0.05) for bars in prices) / len(prices)
    np.testing.assert_allclose(ours, theirs[ours.index], rtol=1e-9)
