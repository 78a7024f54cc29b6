"""Reading `imitation.data`."""

import warnings

import numpy as np
import pytest
from gymnasium import spaces

import a3c
from a3c.config.sections import ImitationConfig, ModelConfig
from a3c.training.continuing import gather_inputs
from a3c.training.imitation.recorded import load_recorded
from benchmarks.imitation import record
from tests.imitation.envs import Lock, picks

SEEN, ACTED = spaces.Box(-9, 9, (1,)), spaces.Discrete(3, start=1)
ARRAYS = {
    "observations": np.arange(7.0)[:, None],
    "actions": np.array([1, 2, 3, 1, 2, 3, 1]),
    "rewards": np.array([1, 2, 3, 4, 5, 6, 7]),
    "terminations": np.array([0, 1, 0, 0, 0, 0, 0]),
    "truncations": np.array([0, 0, 0, 0, 1, 0, 0]),
}


@pytest.fixture
def load(tmp_path):
    def read(arrays, seen=SEEN, acted=ACTED, **options):
        np.savez(tmp_path / "steps.npz", **{name: array for name, array in arrays.items() if array is not None})
        return load_recorded(ImitationConfig(data=str(tmp_path / "steps.npz")), a3c.ActorCritic(seen, acted, **options))

    return read


def test_an_episode_without_its_last_observation_ends_a_step_sooner_unless_it_terminated(load):
    episodes, returns = load(ARRAYS)
    assert returns == [3, 12]  # the third episode was not recorded to its end
    assert episodes.observations.ravel().tolist() == [0, 1, 2, 3, 5]
    assert episodes.actions.tolist() == [0, 1, 2, 0, 2]
    assert (episodes.done.tolist(), episodes.terminated.tolist()) == ([0, 1, 0, 1, 1], [0, 1, 0, 0, 0])
    assert episodes.final_observations.ravel().tolist()[1:] == [4, 6]


def test_the_names_of_d4rl_are_read_and_others_are_reported(load, caplog):
    renamed = {"terminals": ARRAYS["terminations"], "timeouts": ARRAYS["truncations"], "infos": [{}] * 7}
    arrays = ARRAYS | renamed | {"terminations": None, "truncations": None}
    episodes, returns = load(arrays | {"next_observations": ARRAYS["observations"] + 0.5})
    assert (len(episodes), returns, episodes.final_observations.ravel().tolist()) == (7, [3, 12], [1.5, 4.5, 6.5])
    assert "ignoring infos" in caplog.text


def test_nested_observations_actions_and_masks_are_read_by_their_parts(load, caplog):
    seen = spaces.Dict(at=spaces.Tuple([spaces.Discrete(2)]), jobs=spaces.Sequence(spaces.Box(0, 9, (1,))))
    acted = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 4, (1,))])
    arrays = {"observations/at/0": [1], "observations/jobs/items": [[[7.0], [0]]], "observations/jobs/length": [1]}
    arrays |= {"actions/0": [1], "actions/1": [5], "action_masks/0": [[0, 1]]}
    episodes, returns = load(arrays, seen, acted, masked=True, config=ModelConfig(max_items=3))
    assert episodes.observations["jobs"]["items"].tolist() == [[[7], [0], [0]]]
    assert (episodes.actions.tolist(), episodes.masks.tolist(), returns) == ([[1, 1]], [[False, True]], [])
    assert "100% of the actions lie outside the env's action space" in caplog.text


def test_steps_whose_masks_are_unknown_are_only_cloned(load):
    episodes, returns = load(ARRAYS, masked=True)
    assert (episodes.rewards, episodes.masks.all(), returns) == (None, True, [3, 12])


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"actions": None}, "no array named actions; its arrays are observations, rewards"),
        ({"observations": np.zeros((8, 1))}, "7 actions and 8 observations"),
        ({"observations": np.zeros((7, 2))}, r"observations has the shape \(2,\), and the env's have \(1,\)"),
        ({"observations": np.full((7, 1), np.nan)}, "observations are not finite at step 0"),
        ({"observations": np.array([{}] * 7)}, "holds Python objects"),
        ({"observations/x": np.zeros(7)}, "holds observations/x twice"),
        ({"actions": np.array([1, 2, 0, 1, 1, 1, 1])}, "action is 0 at step 2, which is not in Discrete"),
        ({"actions": np.eye(7, 3)}, r"action has the shape \(3,\)"),
        ({"action_masks": np.tile([1, 1, 0], (7, 1))}, "action is 3 at step 2, which the action mask forbids"),
        ({"action_masks": np.ones((7, 2))}, "has 2 entries"),
        ({"rewards": np.array(["1"] * 7)}, "rewards must be one array of numbers"),
        ({"terminations": None, "truncations": None}, "does not say where its episodes end"),
        ({"terminations": None, "dones": np.ones(7)}, "dones do not tell a time limit from a real end"),
        ({"observations": np.full((7, 1), 1e300)}, "too large for float32"),
        ({"actions/0": np.ones(7), "actions": None}, "so they must be one array"),
        ({"terminations": np.arange(7)}, "must be true at an episode's last step"),
        (dict.fromkeys(ARRAYS, np.zeros(0)), "holds no steps"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(load, changes, complaint):
    with pytest.raises(a3c.InputError, match=f"imitation.data: .*steps.npz: .*{complaint}"):
        load(ARRAYS | changes, masked=True)


@pytest.mark.parametrize(
    ("name", "complaint"), [("none.npz", "no such file"), ("steps.csv", "not a whole .npz"), ("", "no Minari dataset")]
)
def test_other_files_are_refused_and_leave_no_run_behind(train, tmp_path, name, complaint):
    (tmp_path / "steps.csv").write_text("observations,actions\n1,2\n")
    with pytest.raises(a3c.InputError, match=complaint):
        train({"imitation.data": tmp_path / name}, Lock)
    assert not (tmp_path / "run0").exists()


def test_a_minari_dataset_is_read_by_its_id_or_its_folder(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    arrays, env = record(Lock(), picks, [0]), Lock()
    lists = {name: list(values) for name, values in arrays.items()}
    lists["observations"].append(np.full(3, 7, np.float32))
    with warnings.catch_warnings(action="ignore"):  # Minari asks for an author, a description and more
        buffers = [minari.data_collector.EpisodeBuffer(**lists, infos={"action_mask": np.ones((21, 4))})] * 2
        both = {"observation_space": env.observation_space, "action_space": env.action_space}
        minari.create_dataset_from_buffers("tests/lock-v0", buffers, **both)
    policy, folder = a3c.ActorCritic(env.observation_space, env.action_space, masked=True), tmp_path / "tests/lock-v0"
    for source in ("tests/lock-v0", str(folder), str(folder / "data")):
        episodes, returns = load_recorded(ImitationConfig(data=source), policy)
        assert (returns, episodes.rewards.sum(), episodes.final_observations.tolist()) == ([1, 1], 2, [[7] * 3] * 2)
        assert (episodes.observations[20:] == arrays["observations"]).all()
        assert (episodes.actions[20:] == arrays["actions"]).all()
    config = a3c.load_config(None, {"env.id": "tests.imitation.envs:Lock", "imitation.data": folder})
    assert {path.name for path in gather_inputs(config)} == {"main_data.hdf5", "metadata.json"}
    with pytest.raises(a3c.InputError, match="try `minari download tests/lock-v1`"):
        load_recorded(ImitationConfig(data="tests/lock-v1"), policy)
    (folder / "data/main_data.hdf5").write_bytes(b"")
    with pytest.raises(a3c.InputError, match="Minari cannot read it"):
        load_recorded(ImitationConfig(data=str(folder)), policy)
