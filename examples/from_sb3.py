"""A typical Stable-Baselines3 script, ported; `sb3_original.py` is the original. From the repository's root:

python -m examples.from_sb3
"""

import gymnasium as gym
from torch import nn

import a3c
from examples.goal_env import Goal


class Features(nn.Sequential):
    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__(nn.Linear(space.shape[0], 32), nn.LayerNorm(32), nn.ReLU())


class Curriculum(a3c.Callback):
    every_steps, level = 2000, 1

    def on_step(self, run: a3c.Run) -> None:
        if run.metrics.get("episode/is_success", 0) > 0.7 and self.level < 10:
            self.level += 3
            run.call_envs("set_level", self.level)
        run.log({"curriculum/level": self.level})


if __name__ == "__main__":
    config = {
        "algo": "ppo",
        "total_steps": 200_000,
        "model": {"encoder": Features, "hidden": [32], "value_hidden": [64, 64]},
        "ppo.target_kl": 0.05,
        "eval": {"every_steps": 10_000, "episodes": 20, "kwargs": {"level": 10}},
        "stop_reward": 0.95,
    }
    run_dir = a3c.train(config, Goal, callbacks=[Curriculum()]).run_dir
    print("Success rate:", a3c.evaluate(run_dir, overrides={"env.kwargs.level": 10})["info"]["is_success"])
