"""The four rules, over generated sequences of training, changing a key, resuming and `init_from`."""

import random

import numpy as np
import pytest
import torch

import a3c
from a3c.config.validation import differences, is_within
from a3c.tracking.run_folder import RunFolder
from a3c.training.task import task_of
from tests.release.helpers import contents
from tests.rules.envs import Spoil
from tests.rules.values import FIELDS, other_value

LEVELS = np.array([[0.0], [1.0], [2.0]])
CHANGED = [key for key in FIELDS if is_within(key, ["model", "optim", "loss", "reward", "ppo", "rollout", "eval"])]
CHANGED = sorted(set(CHANGED) - {"eval.kwargs", "eval.time_share", "eval.every_steps", "eval.episodes"})


def probabilities(source):
    return a3c.load_policy(source).probabilities(LEVELS)


def expected_return(path, config):
    """Worked out from the policy's own probabilities, for its own way of acting."""
    chances, kwargs = probabilities(path), config.env.kwargs
    if a3c.load_policy(path).greedy:
        chances = np.eye(3)[chances.argmax(1)]
    return (
        10
        * kwargs.get("pay", 1)
        * np.mean([chances[level, (level + kwargs.get("shift", 0)) % 3] for level in range(3)])
    )


def stored_policies(folder):
    paths = folder.glob("checkpoints/*best*.pt")
    return [torch.cat([each.flatten() for each in torch.load(path)["policy"].values()]).tolist() for path in paths]


class NotesStart(a3c.Callback):
    def on_start(self, run):
        self.start = run.policy.probabilities(LEVELS)


def draw_change(config, rng):
    if rng.random() < 0.25:
        return {"env.kwargs": {"shift": rng.randrange(3), "pay": rng.choice([1, 2])}}
    key = rng.choice(["model.activation", *rng.sample(CHANGED, 4)])
    return {key: other_value(config, key, rng)}


@pytest.mark.lengthy
@pytest.mark.parametrize("seed", range(6))
def test_the_rules_hold_after_every_step(untuned, tmp_path, seed):
    rng, outcomes = random.Random(seed), set()
    folder = untuned({"eval.episodes": 64, "seed": seed}).run_dir
    for step in range(8):
        config, files, policies = RunFolder(folder).read_config(), contents(folder), stored_policies(folder)
        change, notes, resumes = draw_change(config, rng), NotesStart(), rng.random() < 0.6
        callbacks = [notes, *[Spoil(after=1)] * (rng.random() < 0.4)]
        best = folder / "checkpoints/best.pt"
        start = probabilities(folder / "checkpoints/last.pt" if resumes else best)
        to_beat = expected_return(best, config.updated({key: change[key] for key in change if key == "env.kwargs"}))
        try:
            if resumes:
                change |= {"total_steps": RunFolder(folder).read_summary()["env_steps"] + 1024}
                run = a3c.resume(folder, change, callbacks=callbacks)
            else:
                change |= {"total_steps": 1024, "init_from": str(folder)}
                run = a3c.train(config.updated(change | {"run_dir": tmp_path / f"step{step}"}), callbacks=callbacks)
        except a3c.InputError:
            assert contents(folder) == files
            outcomes.add("refused")
            continue
        outcomes.add("ran")
        after = RunFolder(run.run_dir).read_config()
        assert differences(config, after).keys() <= change.keys()
        np.testing.assert_allclose(notes.start, start, atol=1e-3)
        assert all(policy in stored_policies(folder) for policy in policies)

        folder, pay = run.run_dir, after.env.kwargs.get("pay", 1)
        achieved, noise = expected_return(folder, after), 4 * 5 * pay / run.summary["best"]["episodes"] ** 0.5
        assert achieved == pytest.approx(run.summary["best_score"], abs=noise)
        assert achieved >= to_beat - noise or "eval.greedy" in change
        stored = torch.load(folder / "checkpoints/best.pt")["fingerprint"]
        assert stored == run.summary["fingerprint"] == task_of(after).inputs.fingerprint()
    assert "ran" in outcomes
