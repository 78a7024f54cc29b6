"""A score belongs to the weights that earned it, and no best policy is ever destroyed."""

import errno
import json
import threading
import zipfile
from contextlib import closing
from functools import partial

import numpy as np
import pytest
import torch

import a3c
from a3c.cli import main
from a3c.tracking.run_folder import RunFolder
from a3c.training.best import by_racing
from a3c.training.best.racing import MOST_EPISODES, Entrant, Limits, lead, leader_of, race_entrants
from a3c.training.task import opened_task
from tests.rules.envs import Level, Licensed, Slow, Spoil

ALWAYS = {"eval.time_share": 1, "log.every_steps": 512}
FROZEN = {"optim.lr": 0, "total_steps": 1024}


def score_of(source):
    return a3c.evaluate(source, episodes=30)["mean_reward"]


def weights_in(path):
    return torch.cat([each.flatten() for each in torch.load(path, weights_only=True)["policy"].values()])


@pytest.mark.parametrize("more", [{}, {"workers.count": 1}, {"eval.every_steps": 1024}], ids=str)
def test_weights_that_go_bad_are_not_credited_with_the_episodes_before_them(untuned, more):
    """The mean of the training episodes is at its highest just as the weights are spoiled."""
    run = untuned({"total_steps": 8192, "log.every_steps": 1024} | more, callbacks=[Spoil(after=8192)])
    assert run.summary["mean_reward"] > 8
    assert score_of(run.run_dir / "checkpoints/last.pt") < 3
    assert score_of(run.run_dir) == run.summary["best_score"] == 10


@pytest.mark.lengthy
@pytest.mark.parametrize("more", [{}, {"eval.every_steps": 512}], ids=str)
def test_a_bad_fine_tuning_keeps_its_starting_weights(untuned, more):
    good = untuned().run_dir
    run = untuned({"init_from": good} | FROZEN | more | {"total_steps": 2048}, callbacks=[Spoil(after=0)])
    assert (run.summary["start_score"], run.summary["best"]["env_steps"], score_of(run.run_dir)) == (10, 0, 10)
    assert torch.equal(weights_in(run.run_dir / "checkpoints/best.pt"), weights_in(good / "checkpoints/best.pt"))


@pytest.mark.lengthy
def test_the_starting_weights_are_still_a_candidate_after_an_early_failure(untuned, tmp_path):
    class Fails(Spoil):
        def on_step(self, run):
            super().on_step(run)
            raise KeyError

    good = untuned().run_dir
    with pytest.raises(KeyError):
        untuned({"init_from": good, "run_dir": tmp_path / "tuned"} | FROZEN, callbacks=[Fails(after=1)])
    a3c.resume(tmp_path / "tuned", {"total_steps": 2048})
    assert score_of(tmp_path / "tuned/checkpoints/last.pt") < 3
    assert score_of(tmp_path / "tuned") == 10


def test_a_bad_extension_keeps_the_best_policy(untuned):
    folder = untuned().run_dir
    before = weights_in(folder / "checkpoints/best.pt")
    a3c.resume(folder, {"total_steps": 5120, "optim.lr": 0}, callbacks=[Spoil(after=1)])
    assert torch.equal(weights_in(folder / "checkpoints/best.pt"), before)


def test_a_best_policy_is_scored_again_on_a_changed_env_and_kept_when_it_is_beaten(untuned):
    folder = untuned({"optim.schedule": "constant"}).run_dir
    before = (folder / "checkpoints/best.pt").read_bytes()
    summary = a3c.resume(folder, {"total_steps": 16384, "env.kwargs": {"shift": 1, "pay": 0.5}}).summary
    assert (summary["start_score"] < 2, summary["best_score"], score_of(folder)) == (True, 5, 5)
    assert [path.read_bytes() for path in folder.glob("checkpoints/earlier_best_*.pt")] == [before]


def test_candidates_play_the_envs_as_the_callbacks_have_left_them(untuned):
    class Shift(a3c.Callback):
        def on_step(self, run):
            if run.env_steps == 4096:
                run.call_envs("set_shift", 1)

    run = untuned(ALWAYS | {"total_steps": 16384, "optim.schedule": "constant"}, callbacks=[Shift()])
    assert a3c.evaluate(run.run_dir, overrides={"env.kwargs.shift": 1})["mean_reward"] == 10


@pytest.mark.lengthy
@pytest.mark.parametrize("more", [{}, {"eval.every_steps": 1024}], ids=str)
def test_the_better_way_of_acting_is_used_and_named_unless_the_user_chooses(untuned, more, capsys, caplog):
    folder = untuned(FROZEN | more, "Alternate").run_dir
    assert (a3c.load_policy(folder).greedy, a3c.load_policy(folder, greedy=True).greedy) == (False, True)
    assert "takes sampled actions (in training, greedy ones scored 0 and" in caplog.text
    assert score_of(folder) > 3.5
    assert main(["evaluate", str(folder)]) == 0
    assert "with sampled actions" in capsys.readouterr().out
    assert main(["evaluate", str(folder), "--greedy", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_reward"] == 0
    assert a3c.load_policy(untuned(FROZEN | more | {"eval.greedy": True}, "Alternate").run_dir).greedy
    assert a3c.load_policy(untuned(more).run_dir).greedy


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(("copies", "waits"), [(1, True), (4, False)])
def test_an_env_with_no_copy_to_spare_is_played_after_training(untuned, tmp_path, workers, copies, waits):
    layout = {"workers.count": workers, "workers.envs": copies, "rollout.steps": 512 // copies}
    run = untuned(ALWAYS | layout, partial(Licensed, tmp_path, copies, waits))
    assert run.summary["best_score"] == 10


def test_an_env_that_waits_for_a_copy_does_not_hold_training_up(untuned, tmp_path):
    run = untuned(ALWAYS | {"workers.count": 1, "workers.envs": 4}, partial(Licensed, tmp_path, 4, True))
    assert run.summary["best_score"] == 10


def test_an_env_that_kills_its_process_in_a_race_does_not_end_the_run(untuned, caplog):
    run = untuned(ALWAYS | {"workers.count": 1}, "FatalInRaces")
    assert (run.status, run.summary["best_score"], score_of(run.run_dir)) == ("finished", None, 10)
    assert "an env that was played to choose best.pt ended its process" in caplog.text


@pytest.fixture
def _races_only(monkeypatch):
    monkeypatch.setattr("a3c.training.run.diagnose", lambda *_: {})


@pytest.mark.lengthy
@pytest.mark.usefixtures("_races_only")
def test_a_slow_env_plays_few_steps(untuned, tmp_path, monkeypatch):
    monkeypatch.setattr(by_racing, "_SECONDS_FOR_EPISODES", 0.0)
    run = untuned({"total_steps": 256, "workers.envs": 2, "rollout.steps": 16}, partial(Slow, tmp_path / "tally"))
    assert run.summary["best"]["episodes"] == 1
    assert (tmp_path / "tally").stat().st_size < 256 + 40 + 30  # two candidates in both ways, and the probe


@pytest.mark.usefixtures("_races_only")
def test_weights_with_no_rival_are_not_played_on_an_env_that_is_too_slow(untuned, tmp_path, monkeypatch):
    monkeypatch.setattr(by_racing, "_SECONDS_AFTER_A_STOP", 0.0)
    run = untuned({"total_steps": 32, "workers.envs": 2, "rollout.steps": 16}, partial(Slow, tmp_path / "tally"))
    assert (run.summary["best_score"], (tmp_path / "tally").stat().st_size < 32 + 20) == (None, True)
    assert a3c.load_policy(run.run_dir).greedy


def test_training_is_saved_before_the_last_race_and_a_stop_ends_that(untuned, tmp_path, monkeypatch):
    stop, saved = threading.Event(), []

    class Endless(Level):
        """In a race, it asks the run to stop, and then takes no step that ends its episode."""

        def reset(self, *, seed=None, options=None):
            self.is_stuck = (seed or 0) >= 2**30
            if self.is_stuck:
                saved.append(torch.load(tmp_path / "run/checkpoints/last.pt")["env_steps"])
                stop.set()
            return super().reset(seed=seed)

        def step(self, action):
            self.steps *= not self.is_stuck
            return super().step(action)

    monkeypatch.setattr(by_racing, "_SECONDS_AFTER_A_STOP", 0.2)
    monkeypatch.setattr(by_racing, "_MOST_OVERRUN", 10**9)
    settings = {"run_dir": tmp_path / "run", "total_steps": 1024, "eval.kwargs.max_episode_steps": 10**9}
    run = untuned(settings, lambda max_episode_steps=None: Endless(), stop=stop)
    assert (run.status, saved[0], run.summary["best_score"]) == ("finished", 1024, None)


def test_a_resumed_run_keeps_the_way_of_acting_that_its_best_policy_was_chosen_with(untuned):
    folder = untuned().run_dir
    before = a3c.resume(folder).summary["best"]
    after = a3c.resume(folder, {"total_steps": 5120, "optim.lr": 0}, callbacks=[Spoil(after=1)]).summary["best"]
    assert (after["greedy"], after["scores"]) == (True, before["scores"])


def test_races_leave_training_as_it_would_have_been(untuned):
    runs = [untuned(ALWAYS | {"eval.time_share": share}).run_dir / "checkpoints" for share in (0, 1)]
    assert torch.equal(*(weights_in(folder / "last.pt") for folder in runs))
    assert [(folder / "best.pt").exists() for folder in runs] == [False, True]


@pytest.mark.parametrize("failures", [1, 100])
def test_a_read_error_is_not_taken_for_damage(untuned, monkeypatch, failures):
    folder, real, left = untuned().run_dir, zipfile.ZipFile, [failures]
    before = weights_in(folder / "checkpoints/best.pt")

    def flaky(path, *arguments):
        if str(path).endswith("best.pt") and left[0]:
            left[0] -= 1
            raise OSError(errno.EIO, "Input/output error")
        return real(path, *arguments)

    extend = partial(a3c.resume, folder, {"total_steps": 5120, "optim.lr": 0}, callbacks=[Spoil(after=1)])
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZipFile", flaky)
        if failures == 1:
            assert extend().summary["best_score"] == 10
        else:
            with pytest.raises(a3c.InputError, match=r"cannot read .*best\.pt"):
                extend()
    assert torch.equal(weights_in(folder / "checkpoints/best.pt"), before)


@pytest.mark.lengthy
def test_a_damaged_best_policy_is_kept_aside(untuned):
    folder = untuned().run_dir
    for copy, name in enumerate(["damaged_best.pt", "damaged_best_2.pt"]):
        (folder / "checkpoints/best.pt").write_bytes(b"half %d" % copy)
        assert a3c.resume(folder, {"total_steps": 5120 + 1024 * copy}).summary["best_score"] == 10
        assert (folder / "checkpoints" / name).read_bytes() == b"half %d" % copy


def test_a_run_that_stops_choosing_does_not_leave_a_stale_best_policy_in_use(untuned):
    folder = untuned().run_dir
    a3c.resume(folder, {"total_steps": 5120, "eval.time_share": 0})
    assert a3c.evaluate(folder)["env_steps"] == 5120
    assert len(list(folder.glob("checkpoints/earlier_best_*.pt"))) == 1


def test_a_stopped_run_has_a_best_policy(untuned):
    stop = threading.Event()

    class Stops(a3c.Callback):
        def on_step(self, run):
            if run.env_steps >= 4096:
                stop.set()

    run = untuned({"total_steps": 10**6, "optim.schedule": "constant"}, stop=stop, callbacks=[Stops()])
    assert (run.status, score_of(run.run_dir)) == ("stopped", 10)


def test_a_lead_is_the_mean_paired_difference_with_its_standard_error():
    one, other = Entrant(0, True, returns=[3, 5, 10, 99]), Entrant(1, True, returns=[2, 2, 5])
    assert lead(one, other, 3) == pytest.approx((3, 2 / 3**0.5))


@pytest.mark.parametrize(
    ("entrants", "leader"),
    [
        ([(0, True, 0, [1, 2]), (1, True, 0, [1, 2]), (1, False, 0, [1, 2])], 1),
        ([(0, True, 0, [1, 2]), (0, False, 0, [0, 4])], 0),
        ([(0, True, 0, [1, 2]), (0, False, 0, [2, 4])], 1),
        ([(0, True, 0, [0, 4]), (1, True, 0, [1, 2])], 0),
        ([(0, True, 2, [0, 4]), (1, True, 0, [1, 2])], 1),
    ],
    ids=["ties", "sampling within the noise", "sampling ahead", "earlier ahead", "untrained within the noise"],
)
def test_who_leads(entrants, leader):
    entrants = [Entrant(*fields) for fields in entrants]
    assert leader_of(entrants, 2, noise=0.5) is entrants[leader]


@pytest.mark.parametrize(
    ("gaps", "greedy"), [([9, 0, 0, 0, 0], False), ([9, -5, 0, 0, 0], True), ([2.5], True), ([3], False)]
)
def test_a_few_episodes_are_held_to_the_noise_of_training_and_more_to_their_own(gaps, greedy):
    entrants = [Entrant(0, True, returns=[0] * len(gaps)), Entrant(0, False, returns=gaps)]
    assert leader_of(entrants, len(gaps), noise=1).greedy == greedy


def test_a_steady_but_negligible_lead_does_not_give_up_repeatable_actions():
    assert leader_of([Entrant(0, True, returns=[21.0] * 9), Entrant(0, False, returns=[21.001] * 9)], 9, 0).greedy


def race(means, limits, seed, noise=1.0):
    """Each episode takes one second."""
    rng, entrants = np.random.default_rng(seed), [Entrant(index, True) for index in range(len(means))]

    def clock():
        return sum(len(entrant.returns) for entrant in entrants)

    winner = race_entrants(entrants, lambda each: [rng.normal(means[each.candidate], noise)], limits, clock)
    return winner.candidate, [len(entrant.returns) for entrant in entrants]


def test_a_race_spends_its_episodes_on_the_close_calls_and_keeps_to_its_time():
    results = [race([-5, 0.5, 0], Limits(300, 10, 0), seed) for seed in range(50)]
    assert np.mean([winner == 1 for winner, _ in results]) > 0.9
    assert np.median([played[0] for _, played in results]) == 5
    assert max(sum(played) for _, played in results) <= 300
    assert race([0, 1], Limits(0, 10, 0), 0)[1] == [1, 1]
    assert race([0, 0], Limits(0, 10, 100), 0)[1] == [10, 10]
    assert race([0, 0], Limits(10**6, 10, 0), 0, noise=0) == (1, [10, 10])
    assert max(race([0, 0], Limits(10**6, 10, 0), 0)[1]) <= MOST_EPISODES


def test_sac_is_scored_as_it_will_act_and_not_as_in_its_warm_up(untuned):
    settings = {"algo": "sac", "env.id": "Pendulum-v1", "total_steps": 16, "eval.every_steps": 16, "eval.episodes": 2}
    run = untuned(settings | {"eval.greedy": False})
    task = opened_task(RunFolder(run.run_dir).read_config())
    with closing(task):
        scored = task.validate(a3c.load_policy(run.run_dir), threading.Event())
    assert scored["eval/reward"] == run.summary["best_score"]
