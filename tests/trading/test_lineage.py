"""No edge on dates that an ancestor of the weights saw, and a loaded policy is the one that the run tested."""

import shutil

import numpy as np
import pytest

import a3c
from a3c.serving.export import export_policy
from a3c.trading.data.period import Period
from a3c.trading.judging.lineage import why_not_held_out
from a3c.trading.walk_forward import walk_forward
from a3c_envs.trading.rules import Rules
from tests.export.c_policy import CPolicy
from tests.release.helpers import FIXTURES
from tests.trading.helpers import TINY, series

BRIEF = TINY | {"total_steps": 256}


@pytest.fixture
def train(configure):
    def run(settings=(), base="a3c_synthetic"):
        return a3c.train(configure(BRIEF | dict(settings), base))

    return run


def doubt_in(result):
    notes = [note for note in result["notes"] if note.startswith("Training began from")]
    assert ("may overlap" in result["verdict"]["sentence"]) >= (
        bool(notes) and not result.get("evidence", {}).get("fallback")
    )
    return notes[0] if notes else None


@pytest.mark.lengthy
def test_an_edge_is_lost_through_any_ancestor_that_saw_the_test_dates(train, configure, tmp_path):
    learned = {"total_steps": 100_000, "trading.validation_interval": 20_000}
    honest = train({"init_from": train(learned).run_dir}).summary
    assert (honest["verdict"]["outcome"], doubt_in(honest)) == ("edge", None)

    refitted = train(learned | {"trading.refit": True}).run_dir
    child = train({"init_from": refitted})
    shutil.rmtree(refitted)
    a3c.resume(child.run_dir, {"total_steps": 512})
    moved = shutil.copy(child.run_dir / "checkpoints/best.pt", tmp_path / "weights.pt")
    grandchild = train({"init_from": moved})
    folds = walk_forward(configure(BRIEF | {"init_from": moved}, "a3c_synthetic"), folds=2, seeds=1)[1]
    for result in (child.summary, grandchild.summary, a3c.evaluate(grandchild.run_dir), folds):
        assert result["test"]["sharpe"] > 1
        assert result["verdict"]["outcome"] == "inconclusive"
        assert "which have seen" in doubt_in(result)
    assert folds["seeds"][0]["verdict"]["outcome"] == "inconclusive"


def test_an_older_checkpoint_tells_its_dates_only_within_its_folder(tmp_path):
    folder = shutil.copytree(FIXTURES / "format_2/trading", tmp_path / "old")

    def doubt(source, name):
        settings = {"init_from": source, "run_dir": tmp_path / name, "total_steps": 64}
        return doubt_in(a3c.train(a3c.load_config(folder / "config.yaml", settings)).summary)

    assert doubt(folder, "within") is None
    assert "are not known" in doubt(shutil.copy(folder / "checkpoints/best.pt", tmp_path), "alone")
    assert "are not known" in doubt(tmp_path / "alone", "next")


@pytest.mark.parametrize(
    ("first", "last", "overlaps"),
    [("01", "09", False), ("01", "10", True), ("12", "13", True), ("20", "30", True), ("21", "30", False)],
)
def test_one_shared_bar_is_an_overlap(first, last, overlaps):
    period = Period([series(range(1, 21), range(1, 21))], Rules(window=1), "2020-01-10", None)
    assert bool(why_not_held_out([(f"2020-01-{first}", f"2020-01-{last}")], period, "run")) == overlaps


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("base", "settings", "action"),
    [
        ("a3c_stock", {"trading.positions": [-1, 0, 1], "trading.fallback": "hold"}, 2),
        ("a3c_stock", {"trading.positions": [-1, 0, 1], "trading.fallback": "cash", "model.recurrent": "gru"}, 1),
        ("a3c_portfolio", {"trading.fallback": "cash"}, -1),
    ],
)
def test_a_run_that_fell_back_loads_and_exports_its_fallback(train, tmp_path, caplog, base, settings, action):
    onnxruntime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    settings = settings | {"optim.lr": 1e-4}  # so that the trained agent still varies, and differs from its fallback
    run = train(settings | {"trading.synthetic": {"autocorrelation": 0, "bars": 600, "tickers": 3}}, base)
    assert run.summary["evidence"]["fallback"]
    policy, trained = a3c.load_policy(run.run_dir), a3c.load_policy(run.run_dir / "checkpoints/best.pt")
    assert "for the trained agent, name" in caplog.text
    observations = np.random.default_rng(0).normal(size=(200, *policy.network.spaces.observation.shape))
    observations, state = observations.astype(np.float32), trained.initial_state(200)
    assert set(policy.act(observations, state)[0].ravel()) == {action} != set(trained.act(observations)[0].ravel())
    export_policy(run.run_dir, tmp_path / "policy.onnx")
    inputs = {"observation": observations} | ({"state": state} if state.size else {})
    assert set(onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(["action"], inputs)[0].ravel()) == {action}
    assert CPolicy(run.run_dir, tmp_path)(observations[0]).tolist() == [action]
