"""The pool and its ratings, resuming, and what a user does with a run that has many agents."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import a3c
from a3c.agents.judge import Judge
from a3c.agents.matches import Match, Result
from a3c.agents.ratings import performance_rating
from a3c.cli import main
from a3c.serving.export import export_policy
from a3c.tracking.checkpoints import load_checkpoint
from a3c.tracking.run_folder import RunFolder
from tests.agents import games
from tests.export.c_policy import CPolicy

FIXTURES = Path(__file__).parents[1] / "fixtures" / "agents"


@pytest.mark.parametrize(
    ("opponents", "points", "rating"),
    [
        ([100, 100], [1, 0], 100),
        ([0] * 10, [1] * 9 + [0.5], 400),  # with the added draw, that is 10 points of 11
        ([50] * 10, [0] * 9 + [0.5], -350),
        ([0, 400, 0], [1, 0, 0.5], 200),
    ],
)
def test_a_rating_is_the_one_that_expects_the_points(opponents, points, rating):
    assert performance_rating(opponents, points).value == rating


def test_the_error_of_a_rating_is_that_of_its_points():
    # The points miss their expectation by 0.5 a hundred times, and 101 matches gain ln(10) / 1600 each for a point.
    assert performance_rating([0] * 100, [0, 1] * 50).error == round(5 / (101 * np.log(10) / 1600), 1)


def test_a_match_cancels_the_advantage_of_a_side():
    def match(as_hunter, as_prey):
        return Match(
            0, [Result({"hunter": as_hunter}, [-as_hunter], 1, False), Result({"prey": -as_prey}, [as_prey], 1, False)]
        )

    assert [game.outcome for game in match(30, 10).games] == [1, -1]
    for stake, points in ((0, [1, 0.5, 0]), (5, [1, 0.5, 0]), (40, [0.75, 0.5, 0.25])):
        assert [match(*returns).points(stake) for returns in ((30, 10), (10, 10), (10, 30))] == points


def pool_in(run_dir):
    return load_checkpoint(Path(run_dir, "checkpoints", "last.pt"))["pool"]


@pytest.mark.lengthy
def test_the_pool_is_bounded_and_the_rating_chooses_the_best_policy(settings):
    own = {"eval.every_steps": None, "eval.greedy": "auto", "agents.pool_size": 4, "agents.opponent": games.perfect_nim}
    result = a3c.train(settings("Nim", 5120, eval__time_share=0.5, **own))
    pool, history = pool_in(result.run_dir), RunFolder(result.run_dir).read_history()
    rated = {row["env_steps"]: row for row in history if "eval/rating" in row}
    steps = [each["env_steps"] for each in pool["selves"]]
    assert (len(steps), steps[-1]) == (4, 5120)
    assert max(np.diff([0, *steps])) <= 2048
    assert [each["rating"] for each in pool["selves"]] == [rated[step]["eval/score_sampled"] for step in steps]
    assert result.summary["best_score"] == rated[result.summary["best"]["env_steps"]]["eval/rating"] > 100
    assert pool["opponent_rating"] > 100
    assert result.summary["agents"]["results"]["opponent"]["by_seat"]["second"]["wins"] == 0
    assert not load_checkpoint(result.run_dir / "checkpoints/last.pt")["callbacks"]["env_calls"]["calls"]
    page = (result.run_dir / "report.html").read_text("utf-8")
    assert all(words in page for words in ("Rating against fixed opponents", "Against a random player", "The pool"))


@pytest.mark.parametrize(("error", "best"), [(0, (512, False)), (1, (768, True)), (9, (1024, True))])
def test_the_later_policy_and_greedy_actions_win_unless_they_are_clearly_worse(settings, monkeypatch, error, best):
    scores = iter([1, 1, 9, 10, 8, 8, 2, 3])  # greedy and then sampled, at each of four validations
    monkeypatch.setattr(Judge, "validate", lambda *_: {"eval/score": next(scores), "eval/score_error": error})
    found = a3c.train(settings("Split", 1024, eval__every_steps=256, eval__greedy="auto")).summary["best"]
    assert (found["env_steps"], found["greedy"]) == best


@pytest.mark.parametrize(("second_look", "best"), [(4, 512), (6, 256)])
def test_the_best_rival_must_hold_its_place_against_the_present_pool(settings, monkeypatch, second_look, best):
    scores = iter([9, 5, second_look])
    monkeypatch.setattr(Judge, "validate", lambda *_: {"eval/score": next(scores), "eval/score_error": 0})
    assert a3c.train(settings("Nim", 512, eval__every_steps=256)).summary["best"]["env_steps"] == best


class SeesThePool(a3c.Callback):
    def on_start(self, run):
        (call,) = run._learner.transport.env_calls
        call.make(lambda _: lambda players: setattr(self, "players", players))
        run.stop()


@pytest.mark.posix
@pytest.mark.lengthy
def test_killing_and_resuming_keeps_the_pool_and_the_ratings(settings):
    own = settings("Nim", 40_000, workers__count=1, checkpoint__every_seconds=0.01, eval__every_steps=1024)
    last = own["run_dir"] / "checkpoints" / "last.pt"
    process = subprocess.Popen([sys.executable, "-m", "main", "train", *(f"{key}={own[key]}" for key in own)])
    try:
        while not (last.exists() and len(pool_in(own["run_dir"])["selves"]) >= 3):
            assert process.poll() is None
            time.sleep(0.02)
    finally:
        process.kill()
        process.wait()
    before = pool_in(own["run_dir"])["selves"]
    assert before[-1]["env_steps"] < 40_000
    assert before[0]["rating"] is not None

    a3c.resume(own["run_dir"], {"workers.count": 0}, callbacks=[seen := SeesThePool()])
    for earlier, kept, sent in zip(before, pool_in(own["run_dir"])["selves"], seen.players[1:], strict=True):
        assert kept["env_steps"] == earlier["env_steps"]
        assert earlier["rating"] in (kept["rating"], None)
        (policy,) = sent.policies.values()
        for weights in (kept["policy"], policy.network.state_dict()):
            torch.testing.assert_close(dict(weights), earlier["policy"], atol=0, rtol=0)


def test_ratings_are_measured_anew_when_the_game_changes(settings):
    run = a3c.train(settings("Nim", 1024, eval__every_steps=256)).run_dir
    before = [each["rating"] for each in pool_in(run)["selves"][:3]]
    assert any(before)
    a3c.resume(run, {"total_steps": 1280})
    assert [each["rating"] for each in pool_in(run)["selves"][:3]] == before
    a3c.resume(run, {"total_steps": 1536, "env.kwargs.starts": [1]})  # whoever begins wins, so all matches are drawn
    assert [each["rating"] for each in pool_in(run)["selves"][:3]] == [0, 0, 0]


def test_each_policy_is_resumed_loaded_and_shown(settings):
    run = a3c.train(settings("Signal", 512)).run_dir
    assert a3c.resume(run, {"total_steps": 1024}).summary["env_steps"] == 1024
    state = load_checkpoint(run / "checkpoints" / "last.pt")["algorithm"]
    assert [int(state[f"optimizer/{name}"]["state"][0]["step"]) for name in ("speaker", "listener")] == [64, 64]
    assert a3c.load_policy(run, agent="speaker")(1) in range(3)
    assert a3c.load_policy(run, agent="listener")(np.zeros(3)).shape == (1,)
    assert {"episode/reward_100/speaker", "train/entropy/listener"} <= RunFolder(run).read_history()[-1].keys()
    assert '"name": "listener"' in (run / "report.html").read_text("utf-8")
    for agent, words in ((None, "has 2 policies, so name one of speaker, listener"), ("x", "has no agent x")):
        with pytest.raises(a3c.InputError, match=words):
            a3c.load_policy(run, agent=agent)
    with pytest.raises(a3c.InputError, match="all one team"):
        a3c.evaluate(run, opponent="random")
    with pytest.raises(a3c.InputError, match="it plays speaker, listener, and the env has a, b"):
        a3c.evaluate(run, env=games.Split)


def test_a_run_with_one_agent_takes_no_agent_or_opponent(configure):
    run = a3c.train(configure({"total_steps": 64, "eval.time_share": 0})).run_dir
    with pytest.raises(a3c.InputError, match="one agent"):
        a3c.load_policy(run, agent="a")
    with pytest.raises(a3c.InputError, match="one agent"):
        a3c.evaluate(run, opponent="random")
    with pytest.raises(a3c.InputError, match="not trained on a PettingZoo env"):
        a3c.evaluate(FIXTURES / "nim", opponent=run)


def test_an_opponents_function_is_given_what_it_asks_for_and_held_to_the_rules():
    asked = set()

    def opponent(observation, agent, action_mask):
        asked.add(agent)
        return int(np.flatnonzero(action_mask)[-1])

    a3c.evaluate(FIXTURES / "nim", opponent=opponent)
    assert asked == {"first", "second"}
    with pytest.raises(a3c.InputError, match=r"the opponent <lambda> returned .* is 1, which the action mask forbids"):
        a3c.evaluate(FIXTURES / "nim", opponent=lambda _: 1, overrides={"env.kwargs.starts": [1]})


class CountsItsTurns:
    def reset(self):
        self.turns = 0

    def __call__(self, observation):
        assert observation[0] // 2 == self.turns
        self.turns += 1
        return 0


def test_a_function_is_evaluated_with_a_state_for_each_seat():
    for rule in (CountsItsTurns, CountsItsTurns()):
        assert a3c.evaluate(rule, env=games.Ledger)["returns"] == {"first": 69, "second": 96}
    result = a3c.evaluate(games.perfect_nim, env=games.Nim, opponent=games.perfect_nim)
    assert [seat["wins"] for seat in result["by_seat"].values()] == [20, 0]
    assert a3c.evaluate(lambda _, agent: int(agent == "b"), env=games.Split)["mean_reward"] == 1


class OneSitsOut(games.Together):
    """Each move costs 2, and the higher action takes 1 from the lower. `c` is listed, but never plays."""

    possible_agents = ("a", "b", "c")

    def joining(self):
        return [] if self.time else ["a", "b"]

    def outcome(self, actions):
        lead = int(actions["a"]) - int(actions["b"])
        return {"a": lead - 2, "b": -lead - 2}, ["a", "b"], []


def test_a_team_that_sits_a_game_out_neither_wins_nor_loses():
    result = a3c.evaluate(lambda _: 1, env=OneSitsOut, opponent=lambda _: 0, episodes=10)
    assert [result[name] for name in ("games", "wins", "mean_reward")] == [20, 20, -1]
    assert list(result["by_seat"]) == ["a", "b"]


def test_stored_runs_play_as_they_did_and_go_on(tmp_path):
    nim = a3c.load_policy(FIXTURES / "nim", agent="first")
    assert [nim(games.nim_observation(stones)) for stones in (4, 5, 7, 8)] == [0, 1, 0, 1]
    speaker, listener = (a3c.load_policy(FIXTURES / "signal", agent=agent) for agent in games.Signal.possible_agents)
    assert [listener(np.eye(3)[speaker(secret)])[0] for secret in range(3)] == pytest.approx([-1, 0, 1], abs=0.3)
    for name in ("signal", "nim"):
        steps = RunFolder(run := shutil.copytree(FIXTURES / name, tmp_path / name)).read_summary()["env_steps"]
        assert a3c.resume(run, {"total_steps": steps + 256}).summary["env_steps"] == steps + 256
    assert pool_in(run)["selves"][0]["rating"] == pool_in(FIXTURES / "nim")["selves"][0]["rating"]


def test_the_commands_show_each_seat_and_film_a_match(tmp_path, capsys):
    opponent, video = "tests.agents.games:perfect_nim", tmp_path / "match.gif"
    assert main(["evaluate", str(FIXTURES / "nim"), "--opponent", opponent, "--video", str(video)]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["first", "20", "100.0%", "0.0%", "0.0%", "1"] in lines
    assert ["second", "20", "0.0%", "0.0%", "100.0%", "-1"] in lines
    assert video.stat().st_size


@pytest.mark.lengthy
def test_an_agents_policy_is_exported_with_its_own_observation(settings, tmp_path):
    import onnxruntime

    run = a3c.train(settings("Split", 3072)).run_dir
    for agent, action in (("a", 0), ("b", 1)):
        assert main(["export", str(run), "--agent", agent, "--out", str(tmp_path / "policy.onnx")]) == 0
        session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
        assert session.run(None, {"observation": np.zeros((2, 1), np.float32)})[0].tolist() == [action] * 2
    with_critic = a3c.train(settings("Hidden")).run_dir
    assert list(export_policy(with_critic, tmp_path / "policy.onnx")["inputs"]) == ["observation"]
    inputs = export_policy(FIXTURES / "nim", tmp_path / "policy.onnx")["inputs"]
    assert set(inputs) == {"observation.action_mask", "observation.observation"}


@pytest.mark.lengthy
@pytest.mark.parametrize("model", [{}, {"algo": "dqn"}, {"model.recurrent": "gru"}])
def test_an_agents_policy_in_c_acts_as_that_agent(settings, tmp_path, model):
    seen, actions = np.linspace(-1, 1, 9)[:, None], set()
    run = a3c.train(settings("Watched", 3072, **model)).run_dir
    for agent in "ab":
        in_c, policy = CPolicy(run, tmp_path, f"as_{agent}", agent=agent), a3c.load_policy(run, agent=agent)
        taken = [policy(each) for each in seen]
        assert taken == [in_c(each)[0] for each in seen]
        actions.add(taken[4])
    assert actions == {0, 1}


@pytest.mark.lengthy
def test_minutes_alone_train_one_of_pettingzoos_games(tmp_path, capsys):
    words = ["env.id=pettingzoo.classic.tictactoe.tictactoe:env", "total_minutes=0.05", f"run_dir={tmp_path}"]
    assert main(["train", *words]) == 0
    printed = capsys.readouterr()
    assert "self-play: player_1 against player_2" in printed.err
    assert "Against a random player" in printed.out
    assert RunFolder(tmp_path).read_config().task == "agents"


@pytest.mark.lengthy
def test_seeds_are_ranked_by_their_scores_and_can_be_continued(settings, capsys):
    words = ["train", "--seeds", "2", "--json", *(f"{key}={value}" for key, value in settings("Nim").items())]
    for _ in range(2):
        assert main(words) == 0
        assert list(json.loads(capsys.readouterr().out)["means"]) == ["best_score"]
