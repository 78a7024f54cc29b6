import json
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c
from a3c.cli import main
from a3c.serving.export import export_policy
from a3c.vector import Spaces
from tests.export.agents import MOVES, NORMALIZED, RANGES, VECTOR, saved_agent

onnxruntime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")
pytest.importorskip("onnxscript", reason="needs the onnx extra")


def exported(agent, folder):
    export_policy(agent, folder / "policy.onnx")
    return onnxruntime.InferenceSession(folder / "policy.onnx"), a3c.load_policy(agent)


def batch_of(space, count):
    space.seed(count)
    samples = np.array([space.sample() for _ in range(count)])
    if samples.dtype == np.uint8:  # plain noise looks all alike to a CNN
        samples = samples * (np.random.default_rng(0).random(samples.shape) < 0.1)
    return samples


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("observation", "action", "overrides"),
    [
        pytest.param(VECTOR, spaces.Discrete(5, start=-2), NORMALIZED, id="mlp"),
        pytest.param(spaces.Box(0, 255, (4, 36, 36), np.uint8), spaces.Discrete(6), {}, id="cnn"),
        pytest.param(
            spaces.Box(0, 255, (2, 16, 16, 3), np.uint8),
            spaces.MultiBinary([2, 3]),
            {"model.cnn": "small"},
            id="colour-frames",
        ),
        pytest.param(spaces.Box(-1, 1, (2, 6, 7)), RANGES, NORMALIZED | {"model.grid_filters": 4}, id="grid"),
        pytest.param(spaces.Box(-9, 9, (2, 6, 7)), spaces.Discrete(7), NORMALIZED | MOVES, id="moves on a board"),
        pytest.param(VECTOR, RANGES, NORMALIZED | {"algo": "sac"}, id="sac"),
        pytest.param(VECTOR, spaces.Discrete(5, start=-2), {"algo": "dqn"}, id="dqn"),
        pytest.param(spaces.Discrete(9, start=3), spaces.Box(0, 9, (2,), np.int32), {}, id="integers"),
    ],
)
def test_onnx_runtime_acts_as_the_policy_does(tmp_path, observation, action, overrides):
    session, policy = exported(saved_agent(tmp_path, observation, action, overrides), tmp_path)
    assert [value.name for value in session.get_inputs()] == ["observation"]
    for count in (1, 2, 100):
        observations = batch_of(observation, count)
        (actions,) = session.run(["action"], {"observation": observations})
        expected, _ = policy.act(observations)
        assert actions.shape == expected.shape
        np.testing.assert_allclose(actions, expected, atol=1e-4)
    assert len(np.unique(actions, axis=0)) > 1
    assert all(action.contains(each.astype(action.dtype)) for each in actions)


@pytest.mark.lengthy
@pytest.mark.parametrize(("kind", "shared"), [("lstm", False), ("gru", True)])
def test_recurrent_state_goes_in_and_out(tmp_path, kind, shared):
    agent = saved_agent(tmp_path, VECTOR, RANGES, NORMALIZED | {"model.recurrent": kind, "model.shared": shared})
    session, policy = exported(agent, tmp_path)
    for count in (1, 7):
        state = own_state = np.zeros((count, session.get_inputs()[1].shape[1]), np.float32)
        for observations in batch_of(VECTOR, 12 * count).reshape(12, count, -1):
            actions, state = session.run(["action", "next_state"], {"observation": observations, "state": state})
            expected, own_state = policy.act(observations, own_state)
            np.testing.assert_allclose(actions, expected, atol=1e-4)
            np.testing.assert_allclose(state, own_state, atol=1e-4)
    assert not np.allclose(actions, policy.act(observations)[0], atol=1e-2)


def test_dict_observations_and_masks(tmp_path):
    cells = spaces.MultiDiscrete([3, 4])
    observation = spaces.Dict([("speed", VECTOR), ("board", spaces.Dict({"cells": cells}))])
    agent = saved_agent(tmp_path, observation, spaces.MultiDiscrete([3, 2], start=[1, 5]), NORMALIZED, masked=True)
    session, policy = exported(agent, tmp_path)
    speeds, boards = batch_of(VECTOR, 50), batch_of(cells, 50)
    masks = np.tile([False, True, True, True, True], (50, 1))
    (actions,) = session.run(
        None, {"observation.speed": speeds, "observation.board.cells": boards, "action_mask": masks}
    )
    observations = {"speed": speeds, "board": {"cells": boards}}
    np.testing.assert_array_equal(actions, policy.act(observations, None, masks)[0])
    assert 1 in policy.act(observations, None, np.ones_like(masks))[0][:, 0]
    assert 1 not in actions[:, 0]
    assert Spaces.from_json(json.loads(session.get_modelmeta().custom_metadata_map["spaces"])) == policy.network.spaces


def test_parts_whose_dotted_names_would_be_the_same_are_told_apart(tmp_path):
    observation = spaces.Dict({"a.b": VECTOR, "a": spaces.Dict(b=VECTOR), "c": VECTOR})
    session, policy = exported(saved_agent(tmp_path, observation, RANGES, {}), tmp_path)
    flat, nested, other = batch_of(VECTOR, 12).reshape(3, 4, -1)
    given = {'observation["a.b"]': flat, 'observation["a"]["b"]': nested, "observation.c": other}
    expected = policy.act({"a.b": flat, "a": {"b": nested}, "c": other})[0]
    np.testing.assert_allclose(session.run(None, given)[0], expected, atol=1e-4)


def test_the_command_exports_a_trained_run(configure, tmp_path, capsys):
    run_dir, out = a3c.train(configure(NORMALIZED)).run_dir, tmp_path / "policy.onnx"
    capsys.readouterr()
    assert main(["export", str(run_dir), "--out", str(out)]) == 0
    printed = capsys.readouterr()
    assert "observation: float32 [batch, 4]" in printed.out
    assert "action: int64 [batch]" in printed.out
    assert not printed.err
    assert b"actor_critic.py" not in out.read_bytes()
    session, policy, env = onnxruntime.InferenceSession(out), a3c.load_policy(run_dir), gym.make("CartPole-v1")
    (observation, _), over = env.reset(seed=0), False
    while not over:
        action = session.run(None, {"observation": observation[None]})[0][0]
        assert action == policy(observation)
        observation, _, terminated, truncated, _ = env.step(action)
        over = terminated or truncated


class Branching(torch.nn.Module):
    def __init__(self, space):
        super().__init__()

    def forward(self, observations):
        return observations if observations.sum() > 0 else -observations


class Noisy(Branching):
    """Tracing freezes what NumPy draws."""

    rng = np.random.default_rng(0)

    def forward(self, observations):
        return observations * torch.tensor(self.rng.normal(size=6).tolist())


@pytest.mark.parametrize(("encoder", "status", "message"), [("Branching", 2, "model.encoder"), ("Noisy", 1, "differs")])
def test_an_encoder_that_does_not_survive_tracing_writes_nothing(tmp_path, capsys, encoder, status, message):
    agent = saved_agent(tmp_path, VECTOR, RANGES, {"model.encoder": f"{__name__}:{encoder}"})
    assert main(["export", str(agent), "--out", str(tmp_path / "policy.onnx")]) == status
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [agent]


@pytest.mark.parametrize(
    ("out", "message"), [("policy.onnx", "no checkpoint"), ("last.pt", ".onnx"), ("absent/policy.onnx", "--out")]
)
def test_bad_arguments_are_refused(tmp_path, capsys, out, message):
    assert main(["export", str(tmp_path), "--out", str(tmp_path / out)]) == 2
    assert message in capsys.readouterr().err


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(a3c.InputError, match=r"onnxscript.*a3c\[onnx\]"):
        export_policy(saved_agent(tmp_path, VECTOR, RANGES, {}), tmp_path / "policy.onnx")


def test_the_metadata_is_strict_json(tmp_path):
    export_policy(saved_agent(tmp_path, spaces.Box(-np.inf, 1, (2,)), spaces.Discrete(2), {}), tmp_path / "policy.onnx")
    text = onnxruntime.InferenceSession(tmp_path / "policy.onnx").get_modelmeta().custom_metadata_map["spaces"]
    observation = json.loads(text, parse_constant=pytest.fail)["observation"]
    assert (float(observation["low"]), observation["high"]) == (-np.inf, 1)
