"""Whole runs that leave the algorithm open."""

import json

import pytest
import torch
import yaml

import a3c
from a3c.cli import main
from a3c.config.validation import values_by_key
from a3c.tracking.run_folder import RunFolder
from a3c.training.auto import planning
from a3c.training.auto.study import Study
from a3c.training.task import config_without_file, leaves_algo_open
from tests.auto.envs import Single
from tests.tiny_envs import ACTIONS, OBSERVATIONS, Faulty, Identity, Masked, Memory
from tests.trading.helpers import TINY

QUIET = {"workers.count": 0, "threads": 1, "log.console": False}
SLIDER = "tests.auto.envs:Slider"


@pytest.fixture
def train(tmp_path):
    def run(overrides, env=None, name="run"):
        return a3c.train(QUIET | {"algo": "auto", "run_dir": tmp_path / name} | overrides, env)

    return run


@pytest.fixture
def studies(monkeypatch):
    """Replaces the study with a quick one whose timing differs greatly each time, and lists those that were made."""
    made = []

    def study_env(*_):
        made.append(Study(1e-6 * 1000 ** len(made), 8e10, 50))
        return made[-1]

    monkeypatch.setattr(planning, "study_env", study_env)
    return made


def weights(run_dir):
    return a3c.load_policy(run_dir / "checkpoints/last.pt").network.state_dict()


def test_minutes_without_an_algorithm_mean_auto(tmp_path):
    (file := tmp_path / "config.yaml").write_text("total_minutes: 1")
    assert config_without_file({"total_minutes": 1}).algo == "auto"
    assert leaves_algo_open(a3c.load_config(file))
    assert not leaves_algo_open(config_without_file({"total_steps": 100}))
    assert not leaves_algo_open(config_without_file({"total_minutes": 1, "algo": "a3c"}))
    assert not leaves_algo_open(config_without_file({"total_minutes": 1, "defaults": "fixed"}))


def test_fixed_defaults_refuse_auto(train):
    with pytest.raises(a3c.InputError, match="defaults=adapted"):
        train({"env.id": SLIDER, "defaults": "fixed"})


@pytest.mark.lengthy
def test_the_command_prints_and_stores_its_choices_with_their_reasons(tmp_path, capsys):
    assert main(["env.id=CartPole-v1", "total_minutes=0.02", "optim.lr=0.0123", f"run_dir={tmp_path}"]) == 0
    folder, printed = RunFolder(tmp_path), capsys.readouterr().err
    config, decisions = folder.read_config(), folder.read_choices()["decisions"]
    assert config.algo == decisions[0]["values"]["algo"] != "auto"
    assert config.optim.lr == 0.0123
    assert all(decision["reason"] in printed for decision in decisions)
    assert "no effect" not in printed
    assert folder.read_summary()["finished_by"] == "total_minutes"


def test_a_dry_run_gives_the_reasons(capsys):
    assert main([f"env.id={SLIDER}", "total_minutes=1", "env.kwargs.pays=finds", "--dry-run", "--json"]) == 0
    settings = json.loads(capsys.readouterr().out)
    assert settings["algo"]["value"] == "sac"
    assert settings["algo"]["origin"].startswith("algo=auto: rewards are sparse")


@pytest.mark.lengthy
@pytest.mark.parametrize("env_id", [SLIDER, "tests.tiny_envs:Memory", "CartPole-v1"])
def test_the_stored_config_repeats_the_run_with_no_study(train, tmp_path, env_id, caplog):
    first = train({"env.id": env_id, "total_steps": 400}).run_dir
    again = a3c.train(a3c.load_config(first / "config.yaml", {"run_dir": tmp_path / "again"})).run_dir
    torch.testing.assert_close(weights(first), weights(again), rtol=0, atol=0)
    assert not RunFolder(again).read_choices()
    assert "no effect" not in caplog.text


@pytest.mark.lengthy
def test_memory_is_added_and_solves_a_task_that_needs_it(train):
    scores = {}
    for name, given in {"auto": {}, "control": {"model.recurrent": None, "ppo.clip": 0.2}}.items():
        run_dir = train({"total_steps": 8000} | given, Memory, name).run_dir
        scores[name] = a3c.evaluate(run_dir, episodes=100)["mean_reward"]
    assert scores["auto"] == 1
    assert scores["control"] < 0.3


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("observation", "action"), [*((each, "discrete") for each in OBSERVATIONS), *(("dict", each) for each in ACTIONS)]
)
def test_every_kind_of_space_is_learned(train, observation, action):
    kwargs = {"observation": observation, "action": action}
    run_dir = train({"env.kwargs": kwargs, "total_steps": 2500}, Identity).run_dir
    assert a3c.evaluate(run_dir)["mean_reward"] > 0.8


@pytest.mark.parametrize("action", ["discrete", "multidiscrete", "multibinary"])
def test_neither_the_study_nor_the_run_takes_a_masked_action(train, action):
    assert train({"env.kwargs.action": action, "total_steps": 300}, Masked).status == "finished"


@pytest.mark.parametrize("env_id", ["tests.vector.compiled_envs:Glide", "tests.vector.test_vector_envs:Foreign"])
def test_compiled_envs_and_vector_envs_are_studied_and_trained_on(train, env_id):
    assert train({"env.id": env_id, "total_steps": 300}).status == "finished"


@pytest.mark.parametrize("fault", ["raise", "kill"])
def test_a_run_with_workers_survives_an_env_that_fails_in_the_study(train, tmp_path, caplog, fault):
    given = {"env.kwargs": {"fault": fault, "once": str(tmp_path / "failed")}, "workers.count": 1, "total_steps": 100}
    assert train(given, Faulty).status == "finished"
    assert "algo=auto only times the env" in caplog.text


def test_the_study_opens_no_more_envs_than_the_user_allows(train):
    assert train({"total_steps": 100, "workers.envs": 1}, Single).status == "finished"


def test_the_study_counts_towards_the_minutes(train, monkeypatch):
    plan = planning.make_plan
    assert 0 < plan(config_without_file(QUIET | {"env.id": SLIDER, "total_minutes": 0.01}), None).seconds <= 0.06
    monkeypatch.setattr("a3c.training.resolving.make_plan", lambda *given: plan(*given)._replace(seconds=3599.5))
    assert train({"env.id": SLIDER, "total_minutes": 60}).summary["train_seconds"] >= 3599.5


def test_a_resumed_run_keeps_its_choices(train, studies):
    run_dir = train({"env.id": SLIDER, "total_steps": 200}).run_dir
    before = values_by_key(RunFolder(run_dir).read_config())
    assert a3c.resume(run_dir, {"total_steps": 400, "algo": "auto"}).summary["env_steps"] >= 400
    assert values_by_key(RunFolder(run_dir).read_config()) == before | {"total_steps": 400}
    assert len(studies) == 1


def test_init_from_keeps_the_algorithm_and_the_model(train, tmp_path, studies):
    first = train({"algo": "sac", "env.id": SLIDER, "total_steps": 50, "model.hidden": [7]}).run_dir
    given = {"env.id": SLIDER, "total_minutes": 0.005, "init_from": first, "run_dir": tmp_path / "second"}
    folder = RunFolder(a3c.train(QUIET | given).run_dir)
    assert (folder.read_config().algo, folder.read_config().model.hidden) == ("sac", [7])
    assert not [key for each in folder.read_choices()["decisions"] for key in each["values"] if "model." in key]


@pytest.mark.lengthy
def test_seeds_share_one_study_and_the_command_can_be_repeated(tmp_path):
    command = [f"env.id={SLIDER}", "total_minutes=0.005", "workers.count=0", f"run_dir={tmp_path}"]
    for _ in range(2):
        assert main([*command, "--seeds", "2", "--parallel", "1"]) == 0
    first, second = (RunFolder(path.parent).read_choices() for path in tmp_path.glob("*/choices.json"))
    assert first == second  # two studies would differ in their timings


def test_a_sweep_lays_its_values_over_the_choices(tmp_path):
    fixed = [f"env.id={SLIDER}", "total_minutes=0.005", "workers.count=0"]
    sweep = {"method": "grid", "parameters": {"loss.gamma": {"values": [0.5, 0.9]}}}
    (file := tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    for count in ("1", "2"):  # the second command continues the sweep from its stored plan
        assert main(["sweep", str(file), *fixed, f"run_dir={tmp_path / 'sweep'}", "--count", count]) == 0
    trials = [RunFolder(path.parent) for path in tmp_path.rglob("choices.json")]
    assert sorted(trial.read_config().loss.gamma for trial in trials) == [0.5, 0.9]


def test_trading_keeps_its_own_recipe(tmp_path):
    given = TINY | {"algo": "auto", "env.id": "a3c_envs:Trading-v0", "run_dir": tmp_path}
    config = RunFolder(a3c.train(given).run_dir).read_config()
    assert (config.algo, config.loss.gamma) == ("a3c", a3c.load_config("a3c_stock").loss.gamma)


def test_atari_trains_and_is_evaluated_on_small_frames(train, studies):
    pytest.importorskip("ale_py")
    given = {"env.id": "ALE/Breakout-v5", "total_steps": 32, "workers.envs": 2, "rollout.steps": 16}
    run_dir = train(given | {"eval.time_share": 0}).run_dir
    assert a3c.load_policy(run_dir).network.spaces.observation.shape == (4, 42, 42)
    assert a3c.evaluate(run_dir, episodes=1, max_steps=5)["mean_reward"] == 0
