"""A result as tables of plain text, which the terminal and the report both show."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from a3c.reporting.writing import Table
from a3c.trading.simulation.metrics import compounded

Result = Mapping[str, Any]

STRATEGIES = {
    "test": "Agent",
    "trained_agent": "Trained agent (not used)",
    "buy_and_hold": "Buy-and-hold",
    "benchmark": "Benchmark",
    "equal_weight": "Equal weight",
    "inverse_volatility": "Inverse volatility",
    "minimum_variance": "Minimum variance",
    "ridge": "Ridge regression",
    "trees": "Gradient-boosted trees",
    "moving_average": "Moving average",
    "random": "Random (median)",
    "cash": "Cash",
}
FIGURES = {
    "total_return": ("Return", "+z,.1%"),
    "cagr": ("CAGR", "+z,.1%"),
    "sharpe": ("Sharpe", "z.2f"),
    "sortino": ("Sortino", "z.2f"),
    "max_drawdown": ("Drawdown", "z.1%"),
    "exposure": ("Exposure", ".0%"),
    "turnover": ("Turnover", ",.1f"),
    "trades": ("Trades", ",.0f"),
    "alpha": ("Alpha", "+z,.1%"),
    "beta": ("Beta", "z.2f"),
}
"""Each figure's heading and format."""
BRIEF = ("total_return", "sharpe", "max_drawdown", "trades")


def cells(figures: Result, names: Iterable[str]) -> list[str]:
    return [format(figures[name], FIGURES[name][1]) for name in names]


def _headings(names: Iterable[str], prefix: str = "", of: Result | None = None) -> list[str]:
    """Return the headings of the named figures. If the result `of` has several seeds, its trades are their mean."""
    a_seed = " a seed" if of and len(of.get("seeds", ())) > 1 else ""
    return [prefix + FIGURES[name][0] + a_seed * (name == "trades") for name in names]


def _against_benchmark(
    result: Result, title: str, label: str, rows: Iterable[tuple[str, Result]], names: Sequence[str] = BRIEF
) -> Table:
    """Build a table in which each figure stands beside buy-and-hold's, so that a narrow screen shows both."""
    columns = [(side, name) for name in names for side in ("test", "buy_and_hold")]
    columns = [column for column in columns if column != ("buy_and_hold", "trades")]
    header = [
        _headings([name], f"{subject_of(result)} " if side == "test" else "B&H ", result)[0] for side, name in columns
    ]
    body = [[title, *(cells(row[side], [name])[0] for side, name in columns)] for title, row in rows]
    return Table(title, [label, *header], body)


def subject_of(result: Result) -> str:
    return "Rule" if "rule" in result else "Agent"


def label_of(result: Result, key: str) -> str:
    if key == "benchmark":
        return f"Benchmark ({result[key]['name']})"
    if key == "test" and "trained_agent" in result:
        return "Agent (with fallback)" if "folds" in result else "Agent (fallback)"
    if key == "test":
        return subject_of(result)
    return "Trained agent alone" if key == "trained_agent" and "folds" in result else STRATEGIES[key]


def ticker_table(result: Result) -> Table:
    rows = [(row["ticker"] + (" (unseen)" if row["unseen"] else ""), row) for row in result["tickers"]]
    if "profit" in rows[0][1]["test"]:
        return _holdings_table(result, rows)
    return _against_benchmark(result, "Agent against buy-and-hold (B&H)", "Ticker", [*rows, ("Overall", result)])


def _holdings_table(result: Result, rows: Sequence[tuple[str, Result]]) -> Table:
    formats = {"profit": "+z,.1%", "weight": "+z.1%", "exposure": ".1%", "trades": ",.0f"}

    def row(name: str, own: Result, held: str) -> list[str]:
        return [name, *(format(own[key], style) for key, style in formats.items()), held]

    total = {key: sum(each["test"][key] for _, each in rows) for key in formats}
    body = [row(name, each["test"], *cells(each["buy_and_hold"], ["total_return"])) for name, each in rows]
    if abs(interest := result["test"]["total_return"] - total["profit"]) > 1e-6 and has_interest(result):
        body.append(["Interest", format(interest, formats["profit"]), "", "", "", ""])
        total["profit"] += interest
    header = ["Ticker", "Return added", "Mean weight", "Exposure", *_headings(["trades"], of=result), "Its own return"]
    return Table("What each ticker added to the portfolio", header, [*body, row("Overall", total, "")])


def cost_table(result: Result) -> Table:
    rows = [(f"{row['factor']:g}x", row) for row in result["costs"]]
    if "one_bar_later" in result:
        rows.append(("1x, filled one bar later", {**result, "test": result["one_bar_later"]}))
    return _against_benchmark(result, "The same trades at other costs", "Costs", rows)


def has_interest(result: Result) -> bool:
    return any(result.get("charged", {}).get(key) for key in ("interest_rate", "margin_spread"))


def capacity_table(result: Result) -> Table:
    levels = result["capacity"]
    rows = [(f"{row['capital']:,.0f}" if row["capital"] else "No impact", row) for row in levels]
    table = _against_benchmark(result, "The same trades with more or less money", "Capital", rows, BRIEF[:2])
    body = [[*row, "yes" if level["is_ahead"] else "no"] for row, level in zip(table.rows, levels, strict=True)]
    return Table(table.title, [*table.header, "Beats cash and B&H"], body)


def year_table(result: Result) -> Table:
    years = result["years"]
    table = _against_benchmark(result, "Each year", "Year", [(str(row["year"]), row) for row in years], BRIEF[:-1])
    rows = [[*row, f"{year['bars']:,}"] for row, year in zip(table.rows, years, strict=True)]
    return Table(table.title, [*table.header, "Bars"], rows)


def strategy_table(result: Result, names: Sequence[str] = tuple(FIGURES)) -> Table:
    rows = [[label_of(result, key), *cells(result[key], names)] for key in STRATEGIES if key in result]
    rows[1:1] = ([name, *cells(figures, names)] for name, figures in result.get("baselines", {}).items())
    return Table("Baselines on the same dates and costs", ["Strategy", *_headings(names, of=result)], rows)


def benchmark_sentence(result: Result) -> str:
    benchmark = result["benchmark"]
    agent = benchmark["agent"]
    estimate, low, high = (f"{agent['sharpe_difference'][part]:+z.2f}" for part in ("estimate", "low", "high"))
    return (
        f"Against {benchmark['name']}: alpha {agent['alpha']:+z.1%} a year, beta {agent['beta']:z.2f},"
        f" and a difference in Sharpe ratio of {estimate} (95% interval {low} to {high})."
    )


def validation_text(validation: Result) -> str:
    held = validation.get("buy_and_hold_sharpe")  # runs of format 1 lack it
    return f"{validation['sharpe']:z.2f}" + ("" if held is None else f", against {held:z.2f} for buy-and-hold")


def seed_table(result: Result) -> Table:
    rows = [[str(row["seed"]), *cells(row["test"], BRIEF), row["verdict"]["outcome"]] for row in result["seeds"]]
    return Table("Each seed over all folds", ["Seed", *_headings(BRIEF), "Verdict"], rows)


def fold_table(result: Result) -> Table:
    seeds = [f"Seed {row['seed']}" for row in result["seeds"]]
    rows = [
        [
            f"{number}: {fold['first']} to {fold['last']}",
            *(cells(run["test"], ["sharpe"])[0] for run in fold["runs"]),
            *cells(fold["buy_and_hold"], ["sharpe"]),
        ]
        for number, fold in enumerate(result["folds"], 1)
    ]
    return Table("Sharpe ratio in each fold", ["Fold and test dates", *seeds, "B&H"], rows)


def luck_table(result: Result) -> Table:
    verdict = dict(result["verdict"])
    if has_alpha := "alpha" in verdict:  # it is compounded, so as to be the alpha of the table of baselines
        rate = result["period"]["bars_per_year"]
        verdict["alpha"] = {part: compounded(value, rate) for part, value in verdict["alpha"].items()}
    interval = f"{verdict['confidence']:.0%} interval"

    def row(label: str, key: str, style: str, needs: str = "", condition: str = "") -> list[str]:
        estimate, low, high = (format(verdict[key][part], style) for part in ("estimate", "low", "high"))
        return [label, estimate, passed(condition), f"{interval} {low} to {high}", needs]

    def passed(condition: str) -> str:
        return {True: "passed", False: "failed", None: ""}[verdict.get("conditions", {}).get(condition)]

    above = "all of the interval above 0"
    if verdict.get("market_neutral"):
        rows = [row("Yearly alpha", "alpha", "+z.1%", above, "buy_and_hold")]
    else:
        rows = [row("Sharpe ratio, less buy-and-hold's", "sharpe_difference", "+z.2f", above, "buy_and_hold")]
        rows += [row("Yearly alpha", "alpha", "+z.1%", "or this above 0, with the higher ratio")] if has_alpha else []
    rows += [
        row("Sharpe ratio, against cash", "sharpe", "+z.2f", above, "cash"),
        row("Mean yearly return, less buy-and-hold's", "return_difference", "+z.1%"),
    ]
    share, most = f"{verdict['random_p_value']:.0%}", f"at most {1 - verdict['confidence']:.0%}"
    rows.append(["Share of random policies as good", share, passed("random"), "its trades, at random times", most])
    if deflated := verdict["deflated_sharpe"]:
        detail, least = f"picked from {deflated['trials']} trials", f"{verdict['confidence']:.0%} or more"
        rows.append(["Deflated Sharpe ratio", f"{deflated['probability']:.1%}", passed("sweep"), detail, least])
    return Table("Could it be luck?", ["Measure", "Value", "Result", "Detail", "An edge needs"], rows)
