"""Orders from real holdings, ensembles, and files that are short or stale."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from a3c.cli import main
from a3c.errors import InputError
from a3c.trading.serving.holdings import Holdings, read_holdings
from a3c.trading.simulation.base import Rule
from a3c_envs.synthetic import generate_prices, write_csv
from tests.trading.helpers import PLAIN, TINY, Constant, Momentum, concluded, config_for, predicted, rows

KEEPS_ITS_POSITION = Momentum(threshold=99)
LAST_DAY = "1991-07-12"


@pytest.fixture
def prices():
    """They last closed at 50 and 200."""
    made = generate_prices(bars=400, tickers=2)
    fields = ("open", "high", "low", "close", "raw_close")
    return [
        replace(bars, **{name: getattr(bars, name) * last / bars.close[-1] for name in fields})
        for bars, last in zip(made, (50, 200), strict=True)
    ]


def orders(folder, config, agent, holdings, lots=0):
    concluded(folder, config, agent)
    (folder / "held.csv").write_text(holdings, encoding="utf-8")
    found = predicted(config, agent, folder, holdings=folder / "held.csv", as_of=LAST_DAY, lots=lots)
    return [row["order"] for row in found]


@pytest.mark.parametrize(
    ("agent", "holdings", "expected"),
    [
        (Constant(1), "ticker,shares\ncash,10000", [100, 25]),
        (Constant(1), "\ufeffQuantity;Symbol\n60;syn1\n39;SYN1\n\n5050;Cash", [0, 25]),
        (Constant(-1), "ticker,shares\nSYN1,100\nSYN2,-10\ncash,7000", [-200, -15]),
        (Constant(0), "ticker,shares\nSYN1,1\ncash,9950", [-1, 0]),
        (KEEPS_ITS_POSITION, "ticker,shares\nSYN1,-80\nSYN2,2\ncash,13600", [-20, -2]),
    ],
    ids=["from cash", "lots, nearly right", "turning short", "a remnant", "the agent is told"],
)
def test_orders_bring_each_tickers_equal_share_to_its_target(tmp_path, prices, agent, holdings, expected):
    config = config_for(tmp_path, prices, **{"trading.cost_bps": 0})
    assert orders(tmp_path, config, agent, holdings) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("holdings", "expected"),
    [
        ("SYN1,200\ncash,0", np.array([5000 / 1.01 - 1e4, 5000 / 1.01]) * 1 / [50, 200]),
        ("SYN1,104\nSYN2,24\ncash,0", [0, 0]),
    ],
    ids=["pays its costs from the account", "within the band"],
)
def test_a_portfolios_orders_come_from_one_account(tmp_path, prices, holdings, expected):
    config = config_for(tmp_path, prices, "a3c_portfolio", **{"portfolio.max_weight": 1, "trading.cost_bps": 100})
    agent = Rule(lambda observations: np.zeros(len(observations)))
    assert orders(tmp_path, config, agent, f"ticker,shares\n{holdings}") == pytest.approx(expected, rel=2e-4)


@pytest.mark.parametrize("name", ["a3c_stock", "a3c_portfolio"])
def test_a_ticker_whose_bars_have_stopped_gets_no_order_and_a_holiday_is_mentioned(tmp_path, prices, name):
    prices += [rows(prices[0], slice(390), ticker="X_GONE"), rows(prices[1], slice(399), ticker="Y_HOLIDAY")]
    config = config_for(tmp_path, prices, name)
    agent = Constant(1) if name == "a3c_stock" else Rule(lambda observations: np.zeros(len(observations)))
    found = orders(tmp_path, config, agent, "ticker,shares\nX_GONE,1000\ncash,9000")
    assert (found[0], found[2]) == (pytest.approx(60, rel=1e-3), None)
    _, _, gone, holiday = predicted(config, agent, tmp_path)
    assert (gone["stopped"], gone["target"], holiday["stopped"]) == (True, None, False)
    assert "it has no bar for 1991-07-12" in holiday["warnings"][0]


@pytest.mark.parametrize(
    "text",
    [
        'ticker,shares\nA,"1,200"\nBRK.B,(40)\ncash,"$2,500.50"',
        'Held, 2024-01-31\n\nName,Symbol,Qty\nAcme,a,"1,200"\nB,BRK.B,-40\n,Cash,2500.5\nTotal,,3660.5\nSource: us',
        "sep=;\r\nKürzel;Stück\r\nA;1.200\r\nBRK.B;40-\r\ncash;2.500,50 €\r\nSumme;3.660,50\r\n",
        "Symbol\tQuantity\tMarket Value\nA\t700\t1\nA\t500\t1\nBRK.B\t-40\t1\nCash & Cash Investments\t--\t$2,500.50",
        '[{"ticker": "A", "shares": 1200}, {"ticker": "BRK.B", "shares": -40}, {"ticker": "cash", "shares": 2500.5}]',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_holdings_are_read_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "held").write_bytes(text.encode(encoding))
    assert read_holdings(tmp_path / "held", ["A", "BRK.B", "C"]) == Holdings({"A": 1200, "BRK.B": -40}, 2500.5)


def test_holdings_in_a_workbook_keep_their_fractions(tmp_path):
    pd.DataFrame({"Ticker": [7203, "cash"], "Shares": [1.234, 5]}).to_excel(tmp_path / "held.xlsx", startrow=2)
    assert read_holdings(tmp_path / "held.xlsx", ["7203"]) == Holdings({"7203": 1.234}, 5)


@pytest.mark.parametrize(
    ("holdings", "message"),
    [
        ("ticker,shares\nSYN1,5", "how much cash"),
        ("ticker,shares\nTSLA,5\ncash,1", "line 2: there are no prices for 'TSLA'"),
        ("ticker,shares\nSYN1,1,000\ncash,1", "line 2: the row is longer than the header"),
        ("ticker,shares\nSYN1,nan\ncash,1", "line 2: 'nan' in column 'shares'"),
        ("ticker,shares\nSYN1,5%\ncash,1", "line 2: '5%' in column 'shares'"),
        ("ticker,weight\nSYN1,5\ncash,1", "no tables of tickers and shares"),
        ("ticker,shares\nSYN1,-5\ncash,1", "nothing to invest"),
        ("ticker;shares\nSYN1;5\ncash;25.000", "line 3: '25.000' may have a decimal mark or a thousands mark"),
        ("", "the file is empty"),
    ],
)
def test_bad_holdings_are_named(tmp_path, prices, holdings, message):
    with pytest.raises(InputError, match=message):
        orders(tmp_path, config_for(tmp_path, prices), Constant(1), holdings)


@pytest.mark.parametrize(
    ("agent", "features", "bars", "warning"),
    [
        (Momentum(), [], 20, None),
        (KEEPS_ITS_POSITION, [], 20, "what was held before the file begins"),
        (KEEPS_ITS_POSITION, [], 400, None),
        (Constant(1), ["momentum:60"], 60, "momentum:60 needs 61 bars, and there are 60"),
        (Constant(1), ["momentum:60"], 61, None),
    ],
)
def test_a_short_file_is_warned_of_only_where_it_matters(tmp_path, prices, agent, features, bars, warning):
    config = config_for(tmp_path, prices[:1], **{"trading.features": [*PLAIN["trading.features"], *features]})
    concluded(tmp_path, config, agent)
    write_csv([rows(prices[0], slice(-bars, None))], tmp_path / "short.csv")
    (row,) = predicted(config, agent, tmp_path, tmp_path / "short.csv")
    assert [warning in each for each in row["warnings"]] == ([True] if warning else [])


@pytest.mark.parametrize("bars", [400, 399])
def test_context_that_is_behind_is_warned_of(tmp_path, prices, bars):
    write_csv([rows(prices[1], slice(bars), ticker="VIX")], tmp_path / "vix.csv")
    config = config_for(tmp_path, prices[:1], **{"data.context": tmp_path / "vix.csv"})
    concluded(tmp_path, config, Constant(1))
    warnings = [each for each in predicted(config, Constant(1), tmp_path)[0]["warnings"] if "data.context" in each]
    assert warnings == ["VIX, of data.context, ends on 1991-07-11"] * (bars < 400)


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("command", "members"),
    [(["--seeds=3", "--parallel=1"], "seed_*"), (["walk-forward", "--folds=2", "--seeds=3"], "fold2_*")],
)
def test_a_folder_of_runs_is_an_ensemble(tmp_path, capsys, command, members):
    def printed(*words):
        capsys.readouterr()
        assert main(list(map(str, words))) == 0
        return capsys.readouterr().out

    write_csv(generate_prices(bars=400, tickers=8, autocorrelation=0), tmp_path / "prices.csv")
    settings = TINY | PLAIN | {"data.path": str(tmp_path / "prices.csv"), "total_steps": 256}
    words = [f"{key}={value}" for key, value in settings.items()]
    printed(*command, "--config=a3c_stock", *words, f"run_dir={tmp_path / 'runs'}")
    folders = [tmp_path / "runs", *(tmp_path / "runs").glob(members)]
    together, *alone = ([row["target"] for row in json.loads(printed("predict", each, "--json"))] for each in folders)
    assert together == pytest.approx(np.mean(alone, 0))
    assert np.ptp(alone, axis=0).any()
    (tmp_path / "held.csv").write_text("ticker,shares\ncash,8000")
    table = printed("predict", tmp_path / "runs", "--holdings", tmp_path / "held.csv", "--as-of", LAST_DAY)
    assert all(text in table for text in ("the mean of 3 agents", "Shares"))
    assert "buy " in table or "sell " in table
