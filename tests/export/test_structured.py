"""Mixed actions and lists, played through the graph and through the policy."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

import a3c
from examples.job_shop import JOB, JobShop
from tests.export.agents import NORMALIZED, VECTOR, saved_agent
from tests.export.test_export import exported
from tests.structured.envs import NESTED, Grip, Match


def test_each_part_of_an_action_is_an_output(tmp_path):
    session, policy = exported(saved_agent(tmp_path, VECTOR, NESTED, {}, masked=True), tmp_path)
    names = [output.name for output in session.get_outputs()]
    assert names == ["action.speed", "action.job", "action.tools.0", "action.tools.1", "action.tools.2"]
    observations, masks = np.random.default_rng(0).normal(0, 3, (9, 6)).astype(np.float32), np.ones((9, 10), bool)
    masks[:, 1] = False
    actions = policy.act(observations, None, {"job": masks[:, :3]})[0]
    found = session.run(None, {"observation": observations, "action_mask": masks})
    for got, expected in zip(found, [actions["speed"], actions["job"], *actions["tools"]], strict=True):
        assert got == pytest.approx(expected, abs=1e-4)


def test_each_box_of_a_sac_action_is_an_output(tmp_path):
    session, policy = exported(saved_agent(tmp_path, VECTOR, Grip.action_space, {"algo": "sac"}), tmp_path)
    observations = np.random.default_rng(0).normal(0, 3, (9, 6)).astype(np.float32)
    force, arm = session.run(["action.force", "action.arm.0"], {"observation": observations})
    actions = policy.act(observations)[0]
    assert (force.tolist(), arm) == (actions["force"].tolist(), pytest.approx(actions["arm"][0], abs=1e-4))


def test_the_masks_of_parts_are_read_from_the_observation(configure, tmp_path):
    a3c.train(config := configure({"env.id": None}), partial(Match, "seen"))
    session, _ = exported(config.run_dir, tmp_path)
    inputs = {"observation.job": np.ones(3, np.int64), "observation.speed": np.full(3, 15, np.float32)}
    (jobs,) = session.run(["action.job"], inputs | {"observation.action_mask.job": np.eye(3, dtype=np.float32)})
    assert jobs.tolist() == [1, 2, 3]


@pytest.mark.lengthy
def test_a_list_is_padded_and_picked_from(tmp_path):
    env, keys = JobShop(), NORMALIZED | {"model.choose_from.job": "jobs", "model.recurrent": "gru"}
    session, policy = exported(saved_agent(tmp_path, env.observation_space, env.action_space, keys), tmp_path)
    observation, state, picks = env.reset(seed=0)[0], policy.initial_state(1), set()
    while jobs := observation["jobs"]:
        items = np.full((1, 10, 3), 7, np.float32)
        items[0, : len(jobs)] = [spaces.flatten(JOB, job) for job in jobs]
        inputs = {"observation.jobs.items": items, "observation.jobs.length": np.array([len(jobs)]), "state": state}
        job, speed, state = session.run(None, inputs)
        action = {"job": job[0], "speed": speed[0]}
        assert policy(observation) == pytest.approx(action, abs=1e-4)
        observation = env.step(action)[0]
        picks.add(action["job"])
    assert len(picks) > 2
