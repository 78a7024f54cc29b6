"""The charts of a backtest, which all share one axis of dates."""

from collections.abc import Mapping, Sequence
from typing import Any

from a3c.reporting.charts import BLUE, GREEN, GREY, ORANGE, PALETTE, PURPLE, RED, Chart, Figure, as_text, band, line
from a3c.trading.reporting.tables import Result, label_of

_STYLES = {
    "test": (BLUE, 2.4, "solid"),
    "buy_and_hold": (ORANGE, 1.5, "solid"),
    "trained_agent": (BLUE, 1.2, "dot"),
    "benchmark": (PALETTE[5], 1.3, "solid"),
    "ridge": (GREEN, 1.1, "solid"),
    "trees": (GREEN, 1.1, "dash"),
    "equal_weight": (RED, 1.1, "solid"),
    "inverse_volatility": (RED, 1.1, "dash"),
    "minimum_variance": (RED, 1.1, "dot"),
    "moving_average": (PURPLE, 1.1, "solid"),
    "cash": (GREY, 1, "dot"),
}


def _in_words(long: float, short: float) -> str:
    sides = [f"{name} {abs(size):.1%}" for name, size in (("long", long), ("short", short)) if size]
    return " and ".join(sides) or "flat"


class BacktestCharts:
    def __init__(self, result: Result, curves: Mapping[str, Any]) -> None:
        self._result, self._curves, self._dates = result, curves, curves["dates"]

    def _chart(self, title: str, traces: list[Figure], height: int, **layout: Any) -> Chart:
        form = "%a %Y-%m-%d" + (" %H:%M" if len(self._dates[0]) > 10 else "")
        period = self._result["period"]
        across = {"type": "date", "range": [period["first"], period["last"]], "hoverformat": form}
        return Chart(title, traces, {"xaxis": across, **layout}, height, axis="dates")

    def _strategies(self, curves: Mapping[str, Sequence[float]]) -> list[Figure]:
        traces = []
        for key, style in _STYLES.items():
            if key in self._result and (values := curves.get("agent" if key == "test" else key)):
                seeds = ", all seeds" if key == "test" and "folds" in self._result else ""
                traces.append(line(label_of(self._result, key) + seeds, self._dates[-len(values) :], values, *style))
        for index, name in enumerate(name for name in self._result.get("baselines", {}) if name in curves):
            traces.append(line(as_text(name), self._dates, curves[name], PALETTE[6 + index % 3], 1.3, "dashdot"))
        return traces

    def equity(self) -> Chart:
        equity, dates = self._curves["equity"], self._dates
        traces = band("Random policies, 5% to 95%", dates, equity["random_low"], equity["random_high"], GREY)
        traces += self._strategies(equity)
        for index, name in enumerate(name for name in equity if name.startswith("seed_")):
            traces.append(line(name.replace("seed_", "Seed "), dates, equity[name], PALETTE[5 + index % 4], 1, "dash"))
        up = {"type": "log", "tickformat": ".3~r", "hoverformat": ",.3f"}
        return self._chart("Equity, from 1 (log scale)", traces, 320, yaxis=up, shapes=self._folds())

    def _folds(self) -> list[Figure]:
        return [
            {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "x0": fold["first"], "x1": fold["last"]}
            | {"layer": "below", "line": {"width": 0}, "fillcolor": GREY + ("1c" if number % 2 else "00")}
            | {"label": {"text": f"Fold {number}", "textposition": "top center", "font": {"size": 11}}}
            for number, fold in enumerate(self._result.get("folds", []), 1)
        ]

    def drawdown(self) -> Chart:
        up = {"tickformat": ".0%", "hoverformat": ".1%"}
        return self._chart("Drawdown", self._strategies(self._curves["drawdown"]), 170, yaxis=up, showlegend=False)

    def rolling_sharpe(self) -> Chart | None:
        if not (ratios := self._curves.get("rolling_sharpe")):
            return None
        title, up = f"Sharpe ratio over the last {ratios['bars']:,} bars", {"hoverformat": ".2f", "zeroline": True}
        return self._chart(title, self._strategies(ratios), 170, yaxis=up, showlegend=False)

    def weights(self) -> Chart | None:
        if not (weights := self._curves.get("weights")):
            return None
        names, rows = [as_text(row["ticker"]) for row in self._result["tickers"]], weights["by_ticker"]
        largest = max(abs(weight) for row in rows for weight in row) or 1
        has_shorts, clear = min(map(min, rows)) < 0, "rgba(136,148,166,0.08)"
        cells = {
            "type": "heatmap",
            "x": weights["dates"],
            "y": names,
            "z": rows,
            "zmin": -largest if has_shorts else 0,
            "zmax": largest,
            "colorscale": [[0, RED], [0.5, clear], [1, GREEN]] if has_shorts else [[0, clear], [1, GREEN]],
            # The scale lies above the chart, so that the dates stay in line with the other charts'.
            "colorbar": {"orientation": "h", "y": 1, "len": 0.5, "thickness": 8, "tickformat": ".1~%", "nticks": 5},
            "hovertemplate": "%{x}<br>%{y}: %{z:.1%}<extra></extra>",
        }
        title = "Weights over time" + (": green is long and red short" if has_shorts else "")
        up = {"type": "category", "autorange": "reversed", "showgrid": False}
        return self._chart(title, [cells], min(100 + 18 * len(names), 750), yaxis=up, hovermode="closest")

    def positions(self) -> list[Chart]:
        return [self._position(each) for each in self._curves["tickers"]]

    def _position(self, curves: Mapping[str, Any]) -> Chart:
        """Chart one ticker. A bar's shading is centred on its date, to lie where that date's tooltip shows."""
        dates, held = curves["dates"], curves["position"]
        gross = curves.get("gross") or list(map(abs, held))
        longs, shorts = ([(net + sign * size) / 2 for net, size in zip(held, gross, strict=True)] for sign in (1, -1))
        largest, steps = max(gross) or 1, {"yaxis": "y2", "hoverinfo": "skip", "fill": "tozeroy"}
        traces = []
        for label, colour, sizes in (("Long", GREEN, longs), ("Short", RED, shorts)):
            area = line(label, dates, sizes, colour, 0, fillcolor=f"{colour}50", **steps)
            traces.append(area | {"line": area["line"] | {"shape": "hvh"}})
        words = list(map(_in_words, longs, shorts))
        # A stored backtest without `gross` holds means over bars and seeds, in which a long and a short cancel.
        if "gross" not in curves and ("folds" in self._result or len(dates) < self._result["period"]["bars"]):
            words = [f"net {each:+z.1%} on average" for each in held]
        template = "close %{y:,.6~r}<br>%{text}<extra></extra>"
        traces.append(line("Close", dates, curves["close"], GREY, text=words, hovertemplate=template))
        behind = {"overlaying": "y", "range": [-largest, largest], "visible": False, "fixedrange": True}
        up = {"tickformat": ",.4~r", "nticks": 4}
        return self._chart(curves["ticker"], traces, 150, yaxis=up, yaxis2=behind, showlegend=False, hoverdistance=-1)
