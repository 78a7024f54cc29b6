"""The pages of sweeps and comparisons in headless Chromium."""

from itertools import pairwise
from pathlib import Path
from statistics import fmean

import pytest
import yaml

from a3c.cli import main
from a3c.tracking.run_folder import RunFolder
from tests.framework.test_reporting import stored_run
from tests.pages.helpers import chart, show

pytestmark = pytest.mark.lengthy


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sweep(page, env, parameters, *words):
    grid = {name: {"values": values} for name, values in parameters.items()}
    Path("sweep.yaml").write_text(yaml.dump({"method": "grid", "parameters": grid}))
    small = ["total_steps=512", "workers.count=0", "workers.envs=2", "eval.time_share=0"]
    assert main(["sweep", "sweep.yaml", "run_dir=out", f"env.id={env}", *small, *words]) == 0
    show(page, "out/report.html")


def compare(page, *words):
    assert main(["compare", *words]) == 0
    show(page, "comparison.html")


def test_a_sweep_with_seeds_draws_their_mean_and_links_each(page):
    sweep(page, "CartPole-v1", {"optim.lr": [0.001]}, "--seeds=3")
    scores = [RunFolder(f"out/trial-001-seed-{seed}").read_summary()["mean_reward"] for seed in range(3)]
    low, high, mean = chart(page, "means over their seeds").evaluate("plot => plot.data.map(each => each.y.at(-1))")
    assert low < mean == pytest.approx(fmean(scores)) != scores[0]
    assert mean < high
    assert page.locator("table a").all_inner_texts() == [f"{score:.4g}" for score in scores]
    page.locator("table a").last.click()
    page.get_by_text("trial-001-seed-2").first.wait_for()


def test_tied_trials_and_groups_have_no_winner(page, capsys):
    sweep(page, "tests.sweeps.envs:Paying", {"optim.lr": [0.1, 0.2], "env.kwargs.pay": [1, 2]})
    tie = "No trial is the best: trials 3, 4 of 4 tie, with 10."
    assert page.inner_text("h1") == tie
    assert tie in capsys.readouterr().out
    compare(page, "out/trial-003", "out/trial-004")
    assert page.inner_text("h1") == "No group is the best: out/trial-003, out/trial-004 tie, with 10."
    assert page.get_by_role("cell", name="tied for the best").count() == 2


@pytest.mark.parametrize("rates", [[1e-9, 1e-1], [1e-5, 1e-3], [2e-4, 3e-3]])
def test_the_labels_of_a_log_axis_do_not_overlap(page, rates):
    page.set_viewport_size({"width": 390, "height": 800})
    sweep(page, "tests.sweeps.envs:Paying", {"optim.lr": rates})
    boxes = [label.bounding_box() for label in chart(page, "against optim.lr").locator(".xtick text").all()]
    assert len(boxes) >= 2
    assert all(left["x"] + left["width"] + 2 < right["x"] for left, right in pairwise(boxes))
    assert all(box["width"] > 15 and box["height"] < 20 for box in boxes), "labels are turned on their side"


def test_a_comparison_tells_the_score_of_best_pt_from_the_final_one(page):
    stored_run("a", 0, [1, 9, 4])
    run = RunFolder("a")
    run.history_file.write_text(run.history_file.read_text().replace('"episode/reward_100"', '"eval/reward"'))
    for best, title, cells in ((9, "eval/reward of best.pt", ["9", "4"]), (4, "Final eval/reward", ["4"])):
        run.write_summary(run.read_summary() | {"eval": {"reward": best}})
        compare(page, "a", "--metric=eval/reward")
        assert page.inner_text("h2") == title
        assert page.locator("td").all_inner_texts()[::3] == cells


@pytest.mark.parametrize("width", [390, 1280])
def test_a_long_list_among_the_settings_stays_on_the_screen(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    for name, count in (("a", 300), ("b", 301)):
        stored_run(name, 0, [1, count], **{"data.tickers": ["AB"] * count, "optim.lr": count})
    compare(page, "a", "b")
    box = page.locator("table").last.bounding_box()
    assert box["x"] + box["width"] <= width
    assert box["height"] < 400
    assert page.locator("table").last.inner_text().count("AB") == 601
