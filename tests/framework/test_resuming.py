"""What a resumed run reports, and what can be loaded from a config that is not wholly understood."""

import shutil

import pytest
import yaml

import a3c
from a3c.cli import main
from a3c.config.stored import stored_config
from a3c.config.validation import values_by_key
from a3c.tracking.checkpoints import load_checkpoint, save_checkpoint
from tests.framework.parts import LEVELS, logged
from tests.processes import ROOT


@pytest.mark.parametrize("evaluation", [{}, {"eval.every_steps": 512}])
def test_after_other_env_arguments_the_old_score_no_longer_counts(configure, evaluation):
    folder = a3c.train(configure(LEVELS | evaluation | {"env.kwargs.level": 9})).run_dir
    summary = a3c.resume(folder, {"env.kwargs.level": 1, "total_steps": 1152}).summary
    best = folder / "checkpoints/best.pt"
    assert (summary["best_score"], summary["mean_reward"], load_checkpoint(best)["env_steps"]) == (1, 1, 1152)
    assert a3c.evaluate(folder)["mean_reward"] == a3c.evaluate(best)["mean_reward"] == 1
    assert (folder / "checkpoints/earlier_best_1024.pt").exists()


@pytest.mark.lengthy
def test_after_other_costs_the_best_policy_is_scored_and_evaluated_by_them(configure):
    settings = {"total_steps": 20_000, "workers.count": 0, "trading.run_test": False, "trading.cost_bps": 0}
    first = a3c.train(configure(settings | {"trading.validation_interval": 4096}, "a3c_synthetic"))
    free = a3c.evaluate(first.run_dir)["test"]
    summary = a3c.resume(first.run_dir, {"trading.cost_bps": 50}).summary
    assert summary["best_score"] == summary["validation"]["sharpe"] < first.summary["best_score"] - 1
    for source in (first.run_dir, first.run_dir / "checkpoints/best.pt"):
        assert a3c.evaluate(source)["test"]["sharpe"] < free["sharpe"] - 1


@pytest.mark.lengthy
@pytest.mark.parametrize("steps_a_leg", [16, 240])
@pytest.mark.parametrize("count", [0, 1])
def test_frequent_resumes_do_not_favour_short_episodes(configure, steps_a_leg, count):
    settings = {"env.id": "tests.framework.parts:MostlyLong", "algo": "a2c", "workers.envs": 50, "workers.count": count}
    run = a3c.train(configure(settings | {"total_steps": 50 * steps_a_leg}))
    for leg in range(2, 6):
        run = a3c.resume(run.run_dir, {"total_steps": 50 * steps_a_leg * leg})
    assert run.summary["mean_reward"] == pytest.approx(161, abs=35)
    assert list(logged(run.run_dir, "episode/reward_100").values())[-1] == pytest.approx(run.summary["mean_reward"])


def test_the_mean_does_not_dip_after_a_resume(configure):
    settings = {"env.id": "tests.framework.parts:MostlyLong", "workers.envs": 400, "log.every_steps": 3200}
    first = a3c.train(configure(settings | {"total_steps": 400 * 200}))
    a3c.resume(first.run_dir, {"total_steps": 400 * 392})
    later = [mean for steps, mean in logged(first.run_dir, "episode/reward_100").items() if steps > 400 * 200]
    assert len(later) > 20
    assert min(later) > 120


@pytest.mark.parametrize(
    "damage", [{"wandb": {"from_the_future": 1}}, {"novel": {"a": 1}}, {"optim": {"name": "lion"}}]
)
def test_keys_that_a_policy_does_not_need_cannot_block_it(configure, damage):
    folder = a3c.train(configure()).run_dir
    expected, path = a3c.evaluate(folder), folder / "checkpoints/best.pt"
    checkpoint = load_checkpoint(path)
    save_checkpoint(path, checkpoint | {"config": checkpoint["config"] | damage})
    (folder / "config.yaml").write_text(yaml.dump(checkpoint["config"] | damage))
    assert a3c.load_policy(folder)([0, 0, 0, 0]) in (0, 1)
    assert a3c.evaluate(folder) == a3c.evaluate(path) == expected
    assert main(["report", str(folder)]) == 0
    with pytest.raises(a3c.InputError, match=next(iter(damage))):
        a3c.resume(folder)
    save_checkpoint(path, checkpoint | {"config": checkpoint["config"] | {"model": {"attention": True}}})
    with pytest.raises(a3c.InputError, match=r"model\.attention"):
        a3c.load_policy(folder)


def test_the_migrations_give_an_old_run_every_key_so_that_no_new_default_reaches_it(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/format_1/ppo", tmp_path / "ppo")
    stored = yaml.safe_load((folder / "config.yaml").read_text())
    config = stored_config(stored, 1)
    unread = {"dqn", "agents"}  # no old run has this algorithm, or many agents
    assert config.model_dump(exclude_unset=True, exclude=unread) == config.model_dump(exclude=unread)
    assert values_by_key(config)["ppo.epochs"] == stored["ppo"]["epochs"]
