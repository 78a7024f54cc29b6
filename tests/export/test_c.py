"""The C export is compiled, and plays beside the policy that it was written from."""

import subprocess
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c
from a3c.cli import main
from a3c.vector.actions import split_action
from examples.job_shop import JOB, JobShop
from tests.export.agents import MOVES, NORMALIZED, RANGES, VECTOR, saved_agent
from tests.export.c_policy import CPolicy, compiled
from tests.structured.envs import NESTED, Grip, Largest, Match

OPEN = spaces.Box(np.float32([-np.inf, 5, -np.inf]), np.float32([np.inf, np.inf, 0.01]))
PARTS = spaces.Dict([("z", VECTOR), ("a", spaces.Tuple([spaces.MultiDiscrete([3, 4], start=[-1, 2]), VECTOR]))])


def flat(space, value):
    return np.concatenate([np.ravel(part) for part in split_action(space, value)])


@pytest.mark.parametrize(
    ("observation", "action", "overrides"),
    [
        pytest.param(VECTOR, spaces.Discrete(5, start=-2), NORMALIZED, id="mlp"),
        pytest.param(VECTOR, OPEN, {"model.activation": "elu", "model.hidden": [9, 7]}, id="open-bounds"),
        pytest.param(VECTOR, spaces.MultiBinary([2, 3]), {"model.hidden": []}, id="linear"),
        pytest.param(PARTS, NESTED, NORMALIZED | {"model.activation": "relu"}, id="nested"),
        pytest.param(spaces.Box(-1, 1, (2, 6, 7)), RANGES, NORMALIZED | {"model.grid_filters": 4}, id="grid"),
        pytest.param(spaces.Box(-9, 9, (2, 6, 7)), spaces.Discrete(7), NORMALIZED | MOVES, id="moves on a board"),
        pytest.param(VECTOR, RANGES, NORMALIZED | {"algo": "sac"}, id="sac"),
        pytest.param(VECTOR, Grip.action_space, {"algo": "sac"}, id="sac-parts"),
        pytest.param(PARTS, spaces.Discrete(5, start=-2), NORMALIZED | {"algo": "dqn"}, id="dqn"),
        pytest.param(spaces.Discrete(9, start=3), spaces.Box(0, 9, (2,), np.int32), {}, id="integers"),
        pytest.param(VECTOR, RANGES, NORMALIZED | {"model.recurrent": "lstm", "model.shared": False}, id="lstm"),
        pytest.param(VECTOR, RANGES, NORMALIZED | {"model.recurrent": "gru", "model.shared": True}, id="gru"),
    ],
)
def test_c_acts_as_the_policy_does(tmp_path, observation, action, overrides):
    agent = saved_agent(tmp_path, observation, action, overrides | {"compiled": False})
    exported, policy, actions = CPolicy(agent, tmp_path), a3c.load_policy(agent), set()
    observation.seed(0)
    for step in range(100):
        if step % 25 == 0:
            exported.reset()
            policy.reset()
        found = exported(flat(observation, sample := observation.sample()))
        np.testing.assert_allclose(found, flat(action, policy(sample)), atol=1e-4)
        actions.add(tuple(found))
    assert len(actions) > 2


@pytest.mark.parametrize(("action", "algo"), [(NESTED, "ppo"), (spaces.Discrete(10), "dqn")], ids=["mixed", "dqn"])
def test_masks_are_obeyed(tmp_path, action, algo):
    agent = saved_agent(tmp_path, VECTOR, action, {"algo": algo}, masked=True)
    exported, policy, rng = CPolicy(agent, tmp_path), a3c.load_policy(agent), np.random.default_rng(0)
    assert exported.sizes["MASK"] == 10
    changed = 0
    for observation in rng.normal(0, 3, (50, 6)):
        mask = rng.random(10) < 0.5
        mask[[0, 5, 7]] = True
        np.testing.assert_allclose(exported(observation, mask), flat(action, policy(observation, mask)), atol=1e-4)
        changed += (exported(observation, mask) != exported(observation)).any()
    assert changed > 10


def test_a_mask_in_the_observation_is_read_there(configure, tmp_path):
    exported = CPolicy(a3c.train(configure({"env.id": None}), partial(Match, "seen")).run_dir, tmp_path)
    assert exported.signature["inputs"]["observation.action_mask.job"] == "observation[0..2]"
    assert exported.sizes["MASK"] == 0
    assert [exported([*mask, 1, 15])[0] for mask in np.eye(3)] == [1, 2, 3]


def test_a_trained_run_plays_whole_episodes(configure, tmp_path, capsys):
    run_dir = a3c.train(configure(NORMALIZED | {"model.recurrent": "lstm", "model.recurrent_size": 8})).run_dir
    assert main(["export", str(run_dir), "--out", str(tmp_path / "other.c")]) == 0
    assert "state: state[0..15]" in capsys.readouterr().out  # the critic's state is left out
    exported, policy, env = CPolicy(run_dir, tmp_path), a3c.load_policy(run_dir, greedy=True), gym.make("CartPole-v1")
    for seed in range(5):
        (observation, _), over = env.reset(seed=seed), False
        exported.reset()
        policy.reset()
        while not over:
            action = exported(observation)[0]
            assert action == policy(observation)
            observation, _, terminated, truncated, _ = env.step(int(action))
            over = terminated or truncated


def test_a_job_shop_is_played_from_its_list(tmp_path):
    env, keys = JobShop(), NORMALIZED | {"model.choose_from.job": "jobs"}
    agent = saved_agent(tmp_path, env.observation_space, env.action_space, keys)
    exported, policy, picks = CPolicy(agent, tmp_path), a3c.load_policy(agent), set()
    observation = env.reset(seed=0)[0]
    while jobs := observation["jobs"]:
        items = np.full((10, 3), np.nan)  # what follows the last item does not count
        items[: len(jobs)] = [spaces.flatten(JOB, job) for job in jobs]
        job, speed = exported([*items.ravel(), len(jobs)])
        assert policy(observation) == pytest.approx({"job": job, "speed": speed}, abs=1e-4)
        observation = env.step({"job": int(job), "speed": speed})[0]
        picks.add(job)
    assert len(picks) > 2
    assert exported([0] * 31)[1] == pytest.approx(policy(observation)["speed"], abs=1e-4)
    assert (exported([*range(30), 1e9]) == exported([*range(30), 10])).all()


def test_large_offsets_are_subtracted_in_double_precision(configure, tmp_path, caplog):
    keys = NORMALIZED | {"env.id": None, "model.choose_from.pick": "numbers"}
    run_dir = a3c.train(configure(keys), partial(Largest, offset=1.7e9)).run_dir
    exported, policy = CPolicy(run_dir, tmp_path), a3c.load_policy(run_dir, greedy=True)
    assert "call policy_act_double" in caplog.text
    lists = 1.7e9 + np.random.default_rng(0).normal(size=(20, 5))
    picks = [exported([*numbers, 5], precise=True)[0] for numbers in lists]
    assert picks == [policy({"numbers": numbers[:, None]})["pick"] for numbers in lists]
    assert len(set(picks)) > 2


def test_an_action_stays_within_bounds_that_no_float_equals(tmp_path):
    space = spaces.Box(-0.1, 0.1, (4,), np.float64)
    exported = CPolicy(saved_agent(tmp_path, VECTOR, space, {}), tmp_path)
    actions = np.array([exported(row) for row in np.random.default_rng(0).normal(0, 9, (50, 6))], np.float64)
    assert 0.0999999 < np.abs(actions).max() <= 0.1


def test_names_from_the_env_never_become_code(tmp_path):
    names = ["*/ #error one", "a\n#error two", "??/", "b\\", "/* größe", "{definitions}"]
    observation, action = (spaces.Dict([(name, space) for name in names]) for space in (VECTOR, spaces.Discrete(2)))
    exported = CPolicy(saved_agent(tmp_path, observation, action, {}), tmp_path)
    assert exported.source.isascii()
    assert "#error" not in exported.source
    assert exported.signature["outputs"]["action.??/"] == "action[2]"


def test_a_program_may_include_the_declarations_alone(tmp_path):
    exported = CPolicy(saved_agent(tmp_path, VECTOR, RANGES, NORMALIZED), tmp_path)
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#define POLICY_DECLARATIONS_ONLY\n#include "policy.c"\n'
        "int main(void) {\n float observation[POLICY_OBSERVATION_SIZE] = {1, 2}, action[POLICY_ACTION_SIZE];\n"
        ' policy_act(observation, NULL, NULL, action);\n printf("%f", (double)action[0]);\n}\n'
    )
    compiled("-O2", "-DPOLICY_STORAGE=static", tmp_path / "main.c", tmp_path / "policy.c", "-o", tmp_path / "main")
    assert float(subprocess.check_output([tmp_path / "main"])) == pytest.approx(exported([1, 2, 0, 0, 0, 0])[0])
    assert exported.source.count("#include") == 1
    assert "alloc(" not in exported.source


class Doubling(torch.nn.Module):
    def __init__(self, space):
        super().__init__()

    def forward(self, observations):
        return 2 * observations


@pytest.mark.parametrize(
    ("observation", "action", "overrides", "message"),
    [
        (spaces.Box(0, 255, (4, 36, 36), np.uint8), RANGES, {}, "convolutions"),
        (VECTOR, RANGES, {"model.encoder": f"{__name__}:Doubling"}, "Doubling"),
        (VECTOR, spaces.Discrete(3, start=2**25), {}, "whole number"),
    ],
)
def test_other_models_are_refused_by_name(tmp_path, capsys, observation, action, overrides, message):
    agent = saved_agent(tmp_path, observation, action, overrides)
    assert main(["export", str(agent), "--out", str(tmp_path / "policy.c")]) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [agent]
