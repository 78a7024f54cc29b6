"""A key changes only itself."""

import json
import random
from functools import partial

import pytest

import a3c
from a3c.cli import main
from a3c.config.validation import differences, values_by_key
from a3c.tracking.run_folder import RunFolder
from a3c.training.resolving import dry_run
from a3c.training.task import config_without_file
from tests.rules.values import FIELDS, other_value
from tests.tiny_envs import Identity

# The algorithm, the task and the env choose the defaults, and init_from is a layer of its own.
CHOOSE_A_LAYER = {"algo", "defaults", "env.id", "init_from", "task"}
LAYOUT = {"workers.count", "workers.envs", "rollout.batch"}
SUIT_A_CLONE = {"model.log_std_init", "sac.random_steps", "sac.search_steps", "optim.lr"}
MOVED = {"data.context", "imitation.data", "agents.opponent", "device"}  # to an absolute path, or to the CPU
MAY_FOLLOW = {
    "model.recurrent": {"rollout.steps", "rollout.batch"},
    "model.encoder": {"model.normalize_images"},
    "model.network": {"model.normalize_images"},
    "rollout.steps": {"rollout.batch"},
    "total_minutes": {"total_steps"},
    **dict.fromkeys(["imitation.policy", "imitation.data"], SUIT_A_CLONE),
    "rollout.batch": {"rollout.steps", *LAYOUT},
    **dict.fromkeys(["workers.count", "workers.envs", "workers.backend", "threads"], LAYOUT),
    **dict.fromkeys(["ppo.asynchronous", "sac.asynchronous", "dqn.asynchronous", "env.native", "env.wrappers"], LAYOUT),
}
IMAGES = {"env.id": "tests.tiny_envs:Identity", "env.kwargs.observation": "image", "model.hidden": [8]}
PRICES = {"env.id": "a3c_envs:Trading-v0", "trading.synthetic.bars": 300, "trading.screen": False}


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "ppo", "env.id": "Pendulum-v1"},
        {"algo": "a3c", "env.id": "CartPole-v1"},
        {"algo": "hogwild", "env.id": "Acrobot-v1"},
        {"algo": "cem", "env.id": "FrozenLake-v1"},
        {"algo": "sac", "env.id": "Pendulum-v1", "sac.buffer_size": 1000},
        {"algo": "a2c", **IMAGES},
        PRICES,
    ],
    ids=lambda settings: settings.get("algo", "trading"),
)
def test_every_key_changes_only_itself_and_what_is_declared_to_follow_it(settings):
    rng, (usual, _) = random.Random(0), dry_run(config_without_file(settings), False)
    refused = []
    for key in sorted(FIELDS.keys() - CHOOSE_A_LAYER):
        value = other_value(usual, key, rng)
        try:
            config, origins = dry_run(given := config_without_file(settings | {key: value}), False)
        except a3c.InputError:
            refused.append(key)
            continue
        changed = differences(usual, config).keys() - {key}
        assert changed <= MAY_FOLLOW.get(key, set()), key
        assert all(origins[each].startswith("auto") for each in changed & origins.keys()), key
        assert key in MOVED or values_by_key(config)[key] == values_by_key(given)[key], key
    assert len(refused) < len(FIELDS) / 6, refused


@pytest.mark.lengthy
def test_setting_each_key_to_what_would_be_chosen_changes_nothing():
    settings = {"algo": "a3c", "env.id": "Pendulum-v1", "workers.count": 2}
    usual = dry_run(config_without_file(settings), False)[0]
    for key, value in values_by_key(usual).items():
        assert dry_run(config_without_file(settings | {key: value}), False)[0] == usual, key


def test_scaling_the_rewards_leaves_them_normalised(untuned):
    """With rewards this small, a run that lost its normalisation learns nothing."""
    small = {"env.kwargs.pay": 1e-7, "reward.scale": 1.1}
    assert untuned(small).summary["best_score"] == pytest.approx(1e-6)
    assert untuned(small | {"reward.normalize": False, "loss.normalize_advantage": False}).summary["mean_reward"] < 5e-7


@pytest.mark.parametrize("batch", [8, 96, 384, 512, 1000, 4096])
@pytest.mark.parametrize("more", [{}, {"workers.count": 2}, {"rollout.steps": 4}, {"workers.envs": 2}, {"algo": "a3c"}])
def test_the_rollouts_are_fitted_to_a_batch(batch, more):
    config = dry_run(config_without_file({"env.id": "Acrobot-v1", "rollout.batch": batch} | more), False)[0]
    assert values_by_key(config).items() >= (more | {"rollout.batch": batch}).items()
    assert batch % (max(config.workers.count, 1) * config.workers.envs * config.rollout.steps) == 0


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (IMAGES | {"model.value_hidden": [4]}, "also set model.shared=false"),
        ({"env.id": "Acrobot-v1", "rollout.batch": 100, "workers.count": 3}, "must be a multiple of workers.count"),
        ({"env.id": "Acrobot-v1", "rollout.batch": 100, "rollout.steps": 8}, "must be a multiple of rollout.steps"),
    ],
)
def test_a_combination_that_cannot_work_is_refused(settings, complaint):
    with pytest.raises(a3c.InputError, match=complaint):
        dry_run(config_without_file(settings), False)


def test_an_encoder_gets_pixels_unless_normalising_is_asked_for(untuned):
    own, image = {"model.encoder": "tests.rules.envs:PixelReader", "total_steps": 1}, partial(Identity, "image")
    assert untuned(own, image).status == "finished"
    with pytest.raises(AssertionError):
        untuned(own | {"model.normalize_observations": True}, image)


def test_a_dry_run_gives_the_values_of_the_run_with_their_origins_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("env: {id: Acrobot-v1}\nrollout: {steps: 2}\nloss: {gamma: 0.9}\nseed: 4\n")
    words = ["--config=mine.yaml", "seed=5", "model.recurrent=gru", "rollout.steps=auto", "total_steps=1"]
    assert main([*words, "--dry-run", "--json"]) == 0
    settings = json.loads(capsys.readouterr().out)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.yaml"]
    assert {key: tuple(settings[key].values()) for key in ("seed", "loss.gamma", "optim.lr", "rollout.steps")} == {
        "seed": (5, "command line"),
        "loss.gamma": (0.9, "file mine.yaml"),
        "optim.lr": (1.5e-3, "a3c's default for this env"),
        "rollout.steps": (20, "auto: follows model.recurrent"),
    }
    assert settings["ppo.clip"]["origin"] == "fixed default"

    assert main([*words, "run_dir=run"]) == 0
    assert "rollout.steps is 20, to suit model.recurrent" in capsys.readouterr().err
    assert values_by_key(RunFolder("run").read_config()) == {key: each["value"] for key, each in settings.items()}
    assert main(["--resume", "run", "optim.lr=0.1", "--dry-run"]) == 0
    lines = {line.partition(":")[0]: line.partition("# ")[2] for line in capsys.readouterr().out.splitlines()}
    assert (lines["seed"], lines["optim.lr"]) == ("the resumed run", "command line")
    assert RunFolder("run").read_summary()["status"] == "finished"


def test_a_default_that_a_setting_leaves_idle_gets_no_warning(untuned, caplog):
    untuned({"algo": "a3c", "optim.name": "rmsprop", "total_steps": 1024})
    assert "no effect" not in caplog.text


@pytest.mark.parametrize(
    ("settings", "limit"),
    [({}, 10), ({"reward.scale": 50}, 500), ({"reward.normalize": False}, None), ({"reward.clip": 2}, 2)],
)
def test_the_chosen_clip_never_bites_into_rewards_of_another_unit(settings, limit):
    assert dry_run(config_without_file({"env.id": "Acrobot-v1"} | settings), False)[0].reward.limit == limit


def test_sac_says_when_it_ended_within_its_warm_up(untuned, caplog):
    untuned({"algo": "sac", "env.id": "Pendulum-v1", "total_steps": 64})
    assert "nothing was learned, because the run ended within its 1,000 random steps" in caplog.text


def test_a_script_under_a_wandb_agent_cannot_ignore_the_swept_values(untuned, tmp_path, monkeypatch):
    (tmp_path / "trial.yaml").write_text("wandb_version: 1\noptim.lr: {value: 0.5}\nmy_own: {value: 3}\n")
    monkeypatch.setenv("WANDB_SWEEP_PARAM_PATH", str(tmp_path / "trial.yaml"))
    with pytest.raises(a3c.InputError, match=r"with another optim\.lr, which"):
        untuned({"total_steps": 1, "wandb.ensure_reward": True})
    assert untuned({"total_steps": 1, "optim.lr": 0.5}).status == "finished"
