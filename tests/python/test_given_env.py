"""What `train`, `resume` and `evaluate` take as an env, and what a run returns."""

import re
import sys
import threading
from base64 import b64decode
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.tracking.run_folder import RunFolder
from a3c.vector import packages
from a3c.vector.copies import EnvCopies
from tests.sweeps.envs import Paying

TINY = {"total_steps": 128, "eval.time_share": 0}


def test_an_id_takes_the_place_of_the_configs(configure, tmp_path):
    as_dict = TINY | {"run_dir": tmp_path / "dict", "workers.count": 0, "log.console": False, "env": {"native": False}}
    for config in (configure(TINY), as_dict):
        assert RunFolder(a3c.train(config, "Acrobot-v1").run_dir).read_config().env.id == "Acrobot-v1"


def test_an_instance_is_copied_as_it_was_given_and_found_again(configure):
    env = Paying()
    env.pay = 3
    result = a3c.train(configure(TINY | {"env.kwargs.max_episode_steps": 4}), gym.Wrapper(env))
    env.pay = 7
    assert (result.summary["mean_reward"], hasattr(env, "steps")) == (12, False)
    assert a3c.resume(result.run_dir, {"total_steps": 256}).summary["mean_reward"] == 12
    assert a3c.evaluate(result.run_dir / "checkpoints/last.pt", episodes=1)["mean_reward"] == 12
    assert a3c.evaluate(result.run_dir, env=env, episodes=1)["mean_reward"] == 28
    assert a3c.evaluate(result.run_dir, env="tests.sweeps.envs:Paying", episodes=1)["mean_reward"] == 4


def test_copies_do_not_share_the_state_of_a_generator():
    env = Paying()
    env.rng = np.random.default_rng()
    make = EnvCopies(env)
    assert make().rng.random() != make().rng.random()


def test_an_instance_that_cannot_serve_is_refused_or_reported(configure, caplog):
    locked = Paying()
    locked.lock = threading.Lock()
    for env, settings, message in (
        (locked, {}, "this Paying cannot be copied"),
        (gym.make_vec("CartPole-v1"), {}, "a function of num_envs"),
        (Paying(), {"env.kwargs.pay": 2}, "env.kwargs.pay cannot reach"),
    ):
        with pytest.raises(a3c.InputError, match=message):
            a3c.train(configure(settings), env)

    class Rebuilt(Paying, gym.utils.EzPickle):
        def __init__(self):
            gym.utils.EzPickle.__init__(self)

    EnvCopies(Rebuilt())
    assert "Rebuilt is copied by calling its constructor again" in caplog.text


def test_a_name_that_has_passed_to_another_definition_is_not_stored(configure, monkeypatch):
    monkeypatch.setattr("tests.sweeps.envs.Paying", lambda: Paying(pay=9))
    run_dir = a3c.train(configure(TINY), Paying).run_dir
    assert RunFolder(run_dir).read_config().env.id.startswith("__main__:Paying#")
    assert a3c.evaluate(run_dir, episodes=1)["mean_reward"] == 5


def test_a_result_has_the_history_the_policy_and_a_picture(configure):
    result = a3c.train(configure({"stop_reward": 24, "total_steps": 10**6, "log.every_steps": 1}))
    history = result.history
    assert (history.index.name, history.index.is_unique) == ("env_steps", True)
    assert history.at[result.summary["env_steps"], "episode/reward_100"] == result.summary["mean_reward"] >= 24
    seen = np.random.default_rng(0).normal(size=(9, 4))
    np.testing.assert_array_equal(result.policy.values(seen), a3c.load_policy(result.run_dir).values(seen))
    assert result.policy is result.policy  # it may hold a recurrent state
    card = result._repr_html_()
    assert "Solved after" in card
    picture = ElementTree.fromstring(b64decode(re.search(r'base64,([^"]+)', card)[1]))
    heights = [float(point.split(",")[1]) for point in picture.find("{*}polyline").get("points").split()]
    logged = [
        row["episode/reward_100"] for row in RunFolder(result.run_dir).read_history() if "episode/reward_100" in row
    ]
    assert np.corrcoef(heights, logged)[0, 1] == pytest.approx(-1, abs=1e-3)
    assert "goal 24" in "".join(picture.itertext())


def test_a_result_stands_for_its_folder_wherever_the_notebook_goes(configure, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = a3c.train(configure(TINY | {"run_dir": "here"}), Paying)
    monkeypatch.chdir(tmp_path.parent)
    assert result.history.index[-1] == result.summary["env_steps"]
    assert "Finished after" in result._repr_html_()
    assert a3c.evaluate(result, episodes=1)["mean_reward"] == 5
    assert a3c.load_policy(result).greedy == result.policy.greedy
    assert a3c.resume(result, {"total_steps": 256}).run_dir == tmp_path / "here"


def test_a_video_of_an_env_with_no_render_mode_says_what_it_lacks(configure, tmp_path):
    result = a3c.train(configure(TINY), lambda: Paying())
    with pytest.raises(a3c.InputError, match="has no parameter render_mode"):
        a3c.evaluate(result, video=tmp_path / "clip.gif")


def test_a_run_that_was_stopped_at_once_has_a_result_too(configure):
    (stop := threading.Event()).set()
    result = a3c.train(configure(), stop=stop)
    assert result.history.empty
    assert "a3c.resume(" in result._repr_html_()


@pytest.mark.parametrize(
    ("env_id", "words"),
    [
        ("FetchPush-v4", ["pip install gymnasium-robotics", "gymnasium_robotics:FetchPush-v4"]),
        ("highway-fast-v0", ["pip install highway-env", "highway_env:highway-fast-v0"]),
        ("panda_gym:PandaReach-v3", ["pip install panda-gym"]),
        ("Mine-v0", ["env.id=package:Mine-v0"]),
        ("json:Mine-v0", ["Importing json did not register it"]),
        ("LunarLander-v3", ["pip install 'a3c[box2d]'"]),
    ],
)
def test_a_missing_env_names_what_to_install(configure, monkeypatch, env_id, words):
    for name in ("gymnasium_robotics", "highway_env", "panda_gym", "Box2D"):
        monkeypatch.setitem(sys.modules, name, None)
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(a3c.InputError) as refused:
        a3c.train(configure(), env_id)
    assert all(each in str(refused.value) for each in words), refused.value


def test_a_known_package_that_is_installed_is_imported(configure, tmp_path, monkeypatch):
    (tmp_path / "own_envs.py").write_text(
        "import gymnasium; gymnasium.register('OwnPay-v0', 'tests.sweeps.envs:Paying')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(packages, "_PACKAGES", [packages.Package("Own", "own_envs", "own-envs")])
    assert a3c.train(configure(TINY), "OwnPay-v0").summary["mean_reward"] == 5
