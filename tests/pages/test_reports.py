"""The reports in headless Chromium."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import a3c
from a3c.cli import main
from a3c.tracking.checkpoints import load_checkpoint
from a3c.trading.walk_forward import walk_forward
from a3c_envs.synthetic import generate_prices, write_csv
from tests.pages.helpers import chart, show
from tests.trading.helpers import PLAIN, TINY, config_for, rows

pytestmark = pytest.mark.lengthy

MARKUP = "<b>x</b></script>%{y}&amp;"


def pointed_at(page, plot, x, y=None):
    """The tooltip, with the mouse at those values of the axes."""
    plot.scroll_into_view_if_needed()
    script = """(plot, [x, y]) => {
        const {xaxis, yaxis} = plot._fullLayout, box = plot.getBoundingClientRect();
        return [box.x + xaxis._offset + xaxis.d2p(x), box.y + yaxis._offset + (y === null ? 30 : yaxis.d2p(y))];
    }"""
    page.mouse.move(0, 0)
    plot.locator(".hoverlayer > *").first.wait_for(state="detached")
    page.mouse.move(*plot.evaluate(script, [x, y]))
    plot.locator(".hoverlayer text").first.wait_for()
    return " ".join(plot.locator(".hoverlayer text").all_text_contents())


def prices(bars=400):
    old, young = generate_prices(bars=bars, tickers=2)
    return [replace(old, ticker=MARKUP), rows(young, slice(bars - 50, None))]


@pytest.fixture(scope="module")
def trading(tmp_path_factory):
    """An agent that has learned nothing takes every position."""
    folder = tmp_path_factory.mktemp("trading")
    config = config_for(folder, prices(), run_dir=str(folder / "run"))
    return a3c.train(config.updated({"total_steps": 2048, "checkpoint.every_steps": 1024, "optim.lr": 1e-9})).run_dir


def test_what_was_held_on_a_date_can_be_found(page, trading):
    show(page, trading / "report.html")
    trades = pd.read_csv(trading / "trades.csv")
    own = trades[trades["ticker"] == MARKUP]
    for position, words in ((1, "long 100.0%"), (-1, "short 100.0%"), (0, "flat")):
        date = own[own["to_position"] == position]["date"].iloc[-1]
        tooltip = pointed_at(page, chart(page, MARKUP), date)
        assert date in tooltip
        assert words in tooltip
    assert "Flat" in page.inner_text(".key")
    assert page.inner_text("#trade-count") == f"{len(trades)} of {len(trades)} trades"
    page.fill("#trade-search", f"<b> {date}")
    assert page.locator("#trades tbody td").all_inner_texts()[:4:3] == [date, "flat"]
    assert page.locator("#trades tbody td").nth(1).inner_text() == MARKUP


def test_one_zoom_moves_every_chart_and_the_trades(page, trading):
    show(page, trading / "report.html")
    ranges = (
        "[...document.querySelectorAll('.chart[data-axis=dates]')].map(each => String(each._fullLayout.xaxis.range))"
    )
    whole, everything = page.evaluate(ranges), page.inner_text("#trade-count")
    assert (len(whole), len(set(whole))) == (5, 1)
    chart(page, "Equity").scroll_into_view_if_needed()
    box = chart(page, "Equity").bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 100, steps=4)
    page.mouse.up()
    page.wait_for_selector(f"#trade-count:not(:text-is('{everything}'))")
    zoomed = set(page.evaluate(ranges))
    assert (len(zoomed), zoomed == set(whole)) == (1, False)
    page.wait_for_timeout(400)  # or the drag would count as a first click
    page.mouse.dblclick(box["x"] + 400, box["y"] + 100)
    page.wait_for_selector(f"#trade-count:text-is('{everything}')")


def test_the_tested_checkpoint_is_named_and_marked(page, trading):
    best = load_checkpoint(trading / "checkpoints/best.pt")["env_steps"]
    other = a3c.evaluate(trading / "checkpoints/step_1024.pt", overrides={"trading.cost_bps": 1})["output_dir"]
    for folder, name, steps in ((trading, "best.pt", best), (Path(other), "step_1024.pt", 1024)):
        show(page, folder / "report.html")
        assert f"{name}, from step {steps:,}" in page.inner_text("header")
        curve = chart(page, "validation dates")
        assert f"{name}, tested" in curve.text_content()
        assert curve.evaluate("plot => plot.layout.shapes.at(-1).x0") == steps


def zoom(plot, first, last):
    plot.evaluate("(plot, range) => Plotly.relayout(plot, {'xaxis.range': range})", [first, last])


def until_range(page, plot, axis, expected):
    script = """([plot, axis, expected]) => plot._fullLayout[axis].range.every(
        (end, side) => Math.abs(end - expected[side]) <= 1e-3 * Math.abs(expected[1] - expected[0]))"""
    page.wait_for_function(script, arg=[plot.element_handle(), axis, list(expected)])


def test_zooming_fits_the_vertical_axis_to_what_is_in_view(page, trading):
    show(page, trading / "report.html")
    equity, price = chart(page, "Equity"), chart(page, MARKUP)
    whole = [plot.evaluate("plot => plot._fullLayout.yaxis.range") for plot in (equity, price)]
    dates, closes = price.evaluate("plot => [plot.data.at(-1).x, plot.data.at(-1).y]")
    zoom(equity, f"{dates[9]} 12:00", f"{dates[14]} 12:00")
    curves = equity.evaluate("plot => plot.data.map(each => each.y.slice(9, 16))")
    for plot, values in ((equity, np.log10(curves)), (price, np.array(closes[9:16]))):
        until_range(page, plot, "yaxis", [values.min() - np.ptp(values) / 20, values.max() + np.ptp(values) / 20])
    equity.locator(".nsewdrag").dblclick(force=True)
    for plot, before in zip((equity, price), whole, strict=True):
        until_range(page, plot, "yaxis", before)


def test_the_shading_under_the_pointer_is_the_position_that_its_tooltip_gives(page, trading):
    show(page, trading / "report.html")
    plot = chart(page, MARKUP)
    dates, words = plot.evaluate("plot => [plot.data.at(-1).x, plot.data.at(-1).text]")
    at = next(at for at in range(2, len(dates)) if "long" in words[at] and "long" not in words[at - 1])
    zoom(plot, dates[at - 2], dates[at + 2])
    is_shaded = """(plot, date) => {
        const point = new DOMPoint(plot._fullLayout.xaxis.d2p(date), plot._fullLayout.yaxis2.d2p(0.5));
        return [...plot.querySelectorAll('.js-fill')].some(area => area.isPointInFill(point));
    }"""
    before, after = pd.to_datetime(dates[at - 1 : at + 1])
    for share, is_long in ((0.4, False), (0.6, True)):
        moment = str(before + share * (after - before))
        assert ("long" in pointed_at(page, plot, moment), plot.evaluate(is_shaded, moment)) == (is_long, is_long)


def test_a_finger_zooms_sideways_scrolls_upwards_and_taps_twice_to_go_back(browser, trading):
    with browser.new_context(viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True) as phone:
        show(page := phone.new_page(), trading / "report.html")
        equity, everything, screen = chart(page, "Equity"), page.inner_text("#trade-count"), phone.new_cdp_session(page)
        equity.scroll_into_view_if_needed()
        top, scrolled = equity.bounding_box()["y"], page.evaluate("scrollY")

        def touch(*points):
            for index, (x, y) in enumerate(points):
                event = {"type": "touchMove" if index else "touchStart", "touchPoints": [{"x": x, "y": top + y}]}
                screen.send("Input.dispatchTouchEvent", event | {"timestamp": 1e9})  # a slow machine may not part taps
            screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": [], "timestamp": 1e9})

        touch((150, 100), (190, 100), (230, 100))
        page.wait_for_selector(f"#trade-count:not(:text-is('{everything}'))")
        touch((200, 100))
        equity.locator(".hoverlayer text").first.wait_for()
        assert page.inner_text("#trade-count") != everything
        touch((200, 100))
        page.wait_for_selector(f"#trade-count:text-is('{everything}')")
        touch((200, 200), (200, 150), (230, 60))
        page.wait_for_function("before => scrollY > before", arg=scrolled)
        assert page.inner_text("#trade-count") == everything


@pytest.mark.parametrize("steps", [1024, 2048], ids=["first", "last"])
def test_a_mark_at_either_end_has_its_label_inside_the_chart(page, trading, steps):
    folder = a3c.evaluate(trading / f"checkpoints/step_{steps}.pt", overrides={"trading.cost_bps": 2})["output_dir"]
    show(page, Path(folder) / "report.html")
    curve = chart(page, "validation dates")
    label, area = curve.get_by_text(", tested").bounding_box(), curve.locator(".nsewdrag").bounding_box()
    assert area["x"] <= label["x"] <= area["x"] + area["width"] - label["width"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_phone_shows_readable_labels_and_the_key_columns(page, trading, scheme):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme=scheme)
    show(page, trading / "report.html")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    labels = page.locator(".xtick text, .ytick text")
    assert min(labels.evaluate_all("all => all.map(each => each.getBoundingClientRect().height)")) >= 11
    red = int(re.search(r"\d+", labels.first.evaluate("each => getComputedStyle(each).fill"))[0])
    assert (red > 128) == (scheme == "dark")
    for heading in ("Sharpe", "Result", "Agent Sharpe", "B&H Sharpe"):
        box = page.get_by_role("columnheader", name=heading, exact=True).first.bounding_box()
        assert box["x"] + box["width"] <= 390, heading


def test_a_portfolios_weights_are_drawn_over_time(page, tmp_path):
    files = {"data.path": tmp_path / "prices.csv", "run_dir": tmp_path / "run"}
    old, young, other = *prices(), generate_prices(bars=400, tickers=3)[2]
    write_csv([old, young, other], files["data.path"])
    folder = a3c.train(a3c.load_config("a3c_portfolio", TINY | PLAIN | files)).run_dir
    show(page, folder / "report.html")
    trade = pd.read_csv(folder / "trades.csv").query("ticker == @MARKUP").iloc[0]
    plot = chart(page, "Weights over time")
    name = next(name for name in plot.evaluate("plot => plot.data[0].y") if "script" in name)
    morning = f"{trade['date']} 06:00"
    assert f"{MARKUP}: {trade['to_position']:.1%}" in pointed_at(page, plot, morning, name)

    def holdings():
        names, shares = (page.locator(f"#holdings {part}").all_inner_texts() for part in ("dt", "dd"))
        return page.inner_text("#weights label b"), dict(zip(names, (float(each[:-1]) for each in shares), strict=True))

    date, held = holdings()
    assert (date, held.keys()) == (trade["date"], {"Cash", MARKUP, young.ticker, other.ticker})
    assert (held[MARKUP], sum(held.values())) == pytest.approx((100 * trade["to_position"], 100), abs=0.2)
    page.locator("#holdings-date").press("Home")
    assert holdings()[0] == pd.read_csv(folder / "equity.csv")["date"][0]
    assert holdings()[1][young.ticker] == 0  # it was not listed yet
    assert "0%" in plot.locator(".colorbar").text_content()
    drawn = set(chart(page, "Equity").locator(".legendtext").all_text_contents())
    assert drawn >= {"Equal weight", "Inverse volatility", "Minimum variance"}


def test_a_walk_forward_draws_and_links_its_folds(page, tmp_path):
    folder, _ = walk_forward(config_for(tmp_path, prices(600), run_dir=str(tmp_path / "run")), folds=2, seeds=2)
    show(page, folder / "report.html")
    assert page.get_by_role("columnheader", name="Trades a seed", exact=True).count() == 1
    assert all(text in chart(page, "Equity").text_content() for text in ("Fold 1", "Fold 2", "Seed 0", "Seed 1"))
    curves = chart(page, "validation dates")
    assert curves.locator(".legendtext").all_text_contents() == [f"Fold {f}, seed {s}" for f in (1, 2) for s in (0, 1)]
    assert len(set(curves.evaluate("plot => plot.data.map(each => each.line.color + each.line.dash)"))) == 4
    page.locator("table a").last.click()
    page.wait_for_selector("body[data-drawn] .main-svg")
    assert page.inner_text(".run") == "fold2_seed1"


def test_any_run_shows_its_goal_speed_and_metrics(page, configure):
    class Level(a3c.Callback):
        every_steps = 1024

        def on_step(self, run):
            run.log({f"my/{MARKUP}": 1})

    settings = {"algo": "ppo", "total_steps": 4096, "stop_reward": 400, "eval.every_steps": 2048, "eval.episodes": 2}
    show(page, a3c.train(configure(settings), callbacks=[Level()]).run_dir / "report.html")
    titles = page.locator("figcaption").all_inner_texts()
    for title in ("Episode length", "KL divergence of an update", "Share of clipped ratios", f"my/{MARKUP}"):
        assert title in titles
    evaluation = chart(page, "Mean reward in evaluation")
    assert all(text in evaluation.text_content() for text in ("goal 400", "best.pt"))
    assert evaluation.evaluate("plot => plot._fullLayout.yaxis.range[1]") >= 400
    assert all(text in page.inner_text("body") for text in ("Training time", "The speed was limited by"))


def test_a_solved_runs_curve_ends_at_its_goal(page, configure):
    result = a3c.train(configure({"stop_reward": 24, "total_steps": 10**6, "log.every_steps": 1}))
    show(page, result.run_dir / "report.html")
    *earlier, last = chart(page, "last 100 training episodes").evaluate("plot => plot.data[0].y")
    assert earlier[-1] != last == pytest.approx(result.summary["mean_reward"])
    assert last >= 24


def test_a_sweep_keeps_one_library_for_its_trials_and_shows_each_parameter(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["env.id=tests.sweeps.envs:Paying", "total_steps=256", "workers.count=0", "workers.envs=2"]
    parameters = {"env.kwargs.pay": {"values": [1, 3]}, "env.kwargs.label": {"values": [MARKUP, "b"]}}
    Path("sweep.yaml").write_text(yaml.dump({"method": "grid", "parameters": parameters}))
    assert main(["sweep", "sweep.yaml", "--config=a3c_cartpole", "run_dir=out", *words]) == 0
    assert sum(path.stat().st_size > 10**6 for path in Path("out").rglob("*")) == 2  # its own page, and the trials'
    Path("out/report.html").unlink()
    assert main(["report", "out"]) == 0
    show(page, "out/report.html")
    assert page.locator("tbody tr").first.locator("td").all_inner_texts()[:2] == ["finished", "15"]
    assert MARKUP in chart(page, "against env.kwargs.label").locator(".xtick").all_text_contents()
    assert chart(page, "against env.kwargs.pay").locator(".point").count() == 4
    page.locator("table a").first.click()
    page.wait_for_selector("body[data-drawn] .main-svg")

    Path("out/trial-001").rename("<i>moved")
    show(page, "<i>moved/report.html")
    assert "a3c report" in page.locator(".chart").first.inner_text()
    assert main(["compare", "<i>moved", "out", "--metric", "episode/reward_100"]) == 0
    show(page, "comparison.html")
    for across in ("by env steps", "by seconds of training"):
        assert "<i>moved" in chart(page, across).locator(".legendtext").all_text_contents()
    assert "env.kwargs.pay" in page.locator("table").last.inner_text()
