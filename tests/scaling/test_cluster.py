"""One cluster serves all of these, because Ray is slow to start. The far node is lost in the last but one."""

import csv
import json
import shutil
import signal

import numpy as np
import pandas as pd
import pytest
import torch

from tests.processes import ROOT, alive, summary_of, wait_until
from tests.scaling.cluster import ADDRESS, Cluster, NoNamespaces

pytest.importorskip("ray", reason="needs the ray extra")
pytestmark = [pytest.mark.lengthy, pytest.mark.timeout(400)]

CORRIDOR = ["--config=corridor.yaml"]
ON_CLUSTER = ["workers.backend=ray", f"workers.address={ADDRESS}"]
STOCK = ["--config=a3c_stock", "data.path=prices", "total_steps=4096", "workers.envs=16", "log.console=false"]


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        try:
            cluster.build()
        except NoNamespaces as reason:
            pytest.skip(f"cannot make the namespaces that keep Ray off the network: {reason}")
        (prices := cluster.project / "prices").mkdir()
        for seed, ticker in enumerate(["AAA", "BBB"]):
            closes = 100 * np.exp(np.random.default_rng(seed).normal(0, 0.01, 600).cumsum())
            bars = pd.DataFrame({"Date": pd.bdate_range("2015-01-01", periods=600), "Close": closes})
            bars.to_csv(prices / f"{ticker}.csv", index=False)
        yield cluster


def succeeded(finished):
    assert finished.status == 0, finished.err
    return finished


def witnessed(cluster):
    return {file.name for file in cluster.witness.iterdir()}


def logged(run_dir):
    history = run_dir / "history.jsonl"
    return (
        [json.loads(line) for line in history.read_text().splitlines() if line.endswith("}")]
        if history.exists()
        else []
    )


def assert_same_weights(*run_dirs):
    first, second = (torch.load(run_dir / "checkpoints/last.pt")["policy"] for run_dir in run_dirs)
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_lockstep_over_two_nodes_gives_the_weights_of_local_workers(cluster):
    words = [*CORRIDOR, "algo=ppo", "workers.count=2", "total_steps=2048", "model.recurrent=gru", "rollout.batch=128"]
    succeeded(cluster.a3c(*words, *ON_CLUSTER, "run_dir=ppo-ray"))
    assert witnessed(cluster) == {"head", "far"}
    succeeded(cluster.a3c(*words, "run_dir=ppo-local"))
    assert_same_weights(cluster.project / "ppo-ray", cluster.project / "ppo-local")


def test_a_compiled_env_on_two_nodes_gives_the_weights_of_its_python_form(cluster):
    words = [*CORRIDOR, "env.id=my_envs.ladder:Ladder", "algo=ppo", "workers.count=2", "total_steps=2048"]
    assert "in Python" not in succeeded(cluster.a3c(*words, *ON_CLUSTER, "run_dir=ladder-ray")).err
    succeeded(cluster.a3c(*words, "env.native=false", "run_dir=ladder-local"))
    assert_same_weights(cluster.project / "ladder-ray", cluster.project / "ladder-local")


def test_lists_and_mixed_actions_on_two_nodes_give_the_weights_of_local_workers(cluster):
    shutil.copy(ROOT / "examples/job_shop.py", cluster.project / "my_envs")
    words = [*CORRIDOR, "env.id=my_envs.job_shop:JobShop", "model.choose_from.job=jobs", "algo=ppo", "workers.count=2"]
    succeeded(cluster.a3c(*words, *ON_CLUSTER, "total_steps=2048", "run_dir=shop-ray"))
    succeeded(cluster.a3c(*words, "total_steps=2048", "run_dir=shop-local"))
    assert_same_weights(cluster.project / "shop-ray", cluster.project / "shop-local")


def test_self_play_of_two_policies_on_two_nodes_gives_the_weights_of_local_workers(cluster):
    shutil.copy(ROOT / "tests/agents/games.py", cluster.project / "my_envs")
    words = ["env.id=my_envs.games:Nim", "algo=ppo", "agents.policies=separate", "workers.count=2", "rollout.steps=16"]
    words += ["total_steps=1024", "eval.time_share=0"]
    succeeded(cluster.a3c(*words, *ON_CLUSTER, "run_dir=nim-ray"))
    succeeded(cluster.a3c(*words, "run_dir=nim-local"))
    assert_same_weights(cluster.project / "nim-ray", cluster.project / "nim-local")


def test_a_run_on_the_cluster_ends_with_its_minutes(cluster):
    words = ["workers.count=1", "total_steps=null", "total_minutes=0.02", "run_dir=timed"]
    succeeded(cluster.a3c(*CORRIDOR, *ON_CLUSTER, *words))
    assert summary_of(cluster.project / "timed")["finished_by"] == "total_minutes"


def test_prices_reach_the_far_node_and_lag_is_bounded(cluster):
    words = ["workers.backend=ray", "workers.address=auto", "workers.count=2"]
    cluster.begin(*STOCK, *words, "total_steps=1e9", "log.every_steps=128", "run_dir=stock")
    # One worker alone is never more than one update behind.
    wait_until(lambda: sum(row["train/policy_lag"] > 1 for row in logged(cluster.project / "stock")) > 20, 240)
    cluster.signal_command(signal.SIGINT)
    succeeded(cluster.finish())
    summary, lags = (
        summary_of(cluster.project / "stock"),
        [r.get("train/policy_lag", 0) for r in logged(cluster.project / "stock")],
    )
    assert (summary["status"], summary["worker_restarts"]) == ("stopped", 0)
    # Each update ages at most the three other rollouts that may be under way.
    assert np.mean(lags) <= 3


def test_an_actor_that_dies_or_hangs_is_replaced_and_an_error_is_reported(cluster):
    words = ["workers.timeout_seconds=2", "workers.max_restarts=1"]
    finished = cluster.a3c(
        *CORRIDOR, *ON_CLUSTER, *words, "workers.count=1", "run_dir=faults", faults="kill hang raise"
    )
    assert "worker 0 was lost" in finished.err
    assert "hung for more than 2 s" in finished.err
    assert finished.status == 1
    assert 'raise RuntimeError("the corridor collapsed")' in finished.err
    assert summary_of(cluster.project / "faults")["worker_restarts"] == 2


def test_calls_reach_the_far_node_and_a_replacement_and_seeds_are_spread(cluster):
    words = [*CORRIDOR, "algo=a2c", "total_steps=4096", "callbacks=[my_envs.lessons:Lengthen]", "eval.every_steps=2048"]
    succeeded(cluster.a3c(*words, "workers.count=2", *ON_CLUSTER, "run_dir=calls-ray", faults="kill"))
    succeeded(cluster.a3c(*words, "--seeds=2", "--ray", ADDRESS, "run_dir=seeds-ray"))
    names = ("calls-ray", "seeds-ray/seed_0", "seeds-ray/seed_1")
    summaries = [summary_of(cluster.project / name) for name in names]
    assert [summary["worker_restarts"] for summary in summaries] == [1, 0, 0]
    # Fifteen calls, and the last 100 episodes span the last four of them.
    assert [summary["episode"]["door"] - summary["eval"]["door"] for summary in summaries] == pytest.approx(
        [13.5] * 3, abs=0.5
    )


def test_a_clone_reaches_the_far_workers_and_a_teacher_and_its_episodes_reach_the_far_seeds(cluster):
    np.savez(cluster.project / "steps.npz", observations=np.zeros((9, 2)), actions=np.ones(9))
    teachers = ["imitation.policy=my_envs.rules:forward", "imitation.data=steps.npz", "imitation.updates=200"]
    words = [*CORRIDOR, *teachers, "algo=a2c", "optim.lr=1e-9", "total_steps=1024"]
    succeeded(cluster.a3c(*words, "workers.count=2", *ON_CLUSTER, "run_dir=clone-ray"))
    succeeded(cluster.a3c(*words, "--seeds=2", "--ray", ADDRESS, "run_dir=clones-ray"))
    assert witnessed(cluster) == {"head", "far"}
    for name in ("clone-ray", "clones-ray/seed_0", "clones-ray/seed_1"):
        summary = summary_of(cluster.project / name)
        assert summary["episodes"] * summary["mean_reward"] > 0.7 * (1024 - summary["imitation"]["env_steps"])


def test_a_sweep_is_spread_stopped_continued_and_survives_a_lost_trial(cluster):
    parameters = {"optim.lr": {"values": [0.001, 0.002]}}
    sweep = {"method": "grid", "metric": {"name": "episode/reward_100", "goal": "maximize"}, "parameters": parameters}
    (cluster.project / "sweep.yaml").write_text(json.dumps(sweep))
    words = ["sweep", "sweep.yaml", "--ray", ADDRESS, *CORRIDOR, "total_steps=24000", "run_dir=swept"]
    cluster.begin(*words)
    wait_until(lambda: witnessed(cluster) == {"head", "far"})
    cluster.signal_command(signal.SIGTERM)
    assert "Stopped" in succeeded(cluster.finish()).out
    trials = sorted((cluster.project / "swept").glob("trial-*"))
    stopped = {trial: logged(trial) for trial in trials if summary_of(trial)["status"] == "stopped"}
    assert stopped

    assert "starting it again" in succeeded(cluster.a3c(*words, faults="kill")).err
    assert [summary_of(trial)["env_steps"] for trial in trials] == [24000, 24000]
    assert all(logged(trial)[: len(history)] == history for trial, history in stopped.items())
    with (cluster.project / "swept/results.csv").open() as results:
        assert [row["status"] for row in csv.DictReader(results)] == ["finished"] * 2


def test_walk_forward_on_ray_matches_one_machine(cluster):
    succeeded(cluster.a3c(*STOCK, "workers.count=0", "run_dir=start"))
    start = f"init_from={cluster.project / 'start'}"
    words = ["walk-forward", *STOCK, "--folds=2", "--seeds=1", "algo=a2c", "workers.count=1", start]
    succeeded(cluster.a3c(*words, "--ray", ADDRESS, "run_dir=walk-ray"))
    succeeded(cluster.a3c(*words, "run_dir=walk-here"))
    there, here = cluster.project / "walk-ray", cluster.project / "walk-here"
    assert summary_of(there)["test"] == summary_of(here)["test"]
    for fold in ("fold1_seed0", "fold2_seed0"):
        assert_same_weights(there / fold, here / fold)
        for name in ("config.yaml", "trading.json"):
            assert (there / fold / name).read_text() == (here / fold / name).read_text()
    for command in ("predict", "evaluate"):
        succeeded(cluster.a3c(command, "walk-ray/fold2_seed0"))


def test_a_run_in_lockstep_survives_the_loss_of_a_node(cluster):
    run_dir = cluster.project / "loss"
    words = ["algo=a2c", "workers.count=2", "total_steps=1e9", "log.every_steps=640", f"run_dir={run_dir}"]
    cluster.begin(*CORRIDOR, *ON_CLUSTER, *words)
    wait_until(lambda: witnessed(cluster) == {"head", "far"})
    cluster.lose_far_node()
    wait_until(lambda: sum(row["time/worker_restarts"] > 0 for row in logged(run_dir)) > 3, 180)
    cluster.signal_command(signal.SIGINT)
    assert "so they share them" in succeeded(cluster.finish()).err
    assert summary_of(run_dir)["status"] == "stopped"


def test_a_local_ray_learns_stops_on_sigterm_and_leaves_nothing(cluster):
    run_dir, before = cluster.project / "local", set(cluster.command_children())
    words = ["workers.backend=ray", "workers.count=1", "total_steps=1e9", "log.every_steps=640", f"run_dir={run_dir}"]
    cluster.begin(*CORRIDOR, *words)
    wait_until(
        lambda: any(row.get("episode/reward_100", 0) > 5.9 and row["env_steps"] > 6000 for row in logged(run_dir))
    )
    started = set(cluster.command_children()) - before
    assert "raylet" in {process.name() for process in started}
    cluster.signal_command(signal.SIGTERM)
    succeeded(cluster.finish())
    assert summary_of(run_dir)["status"] == "stopped"
    wait_until(lambda: not alive(started), 30)
