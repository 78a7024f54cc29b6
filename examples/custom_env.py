"""Train on an env of your own. From the command line, the same env is `env.id=examples.custom_env:Corridor`."""

from typing import Any

import gymnasium as gym

import a3c


class Corridor(gym.Env[Any, Any]):
    """Walk right to the door. Each step costs a little, and walking into the left wall is masked."""

    def __init__(self, length: int = 8) -> None:
        self.observation_space = gym.spaces.Discrete(length + 1)
        self.action_space = gym.spaces.Discrete(2)
        self.length = length

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = self.steps = 0
        return self.position, self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.position += 1 if action else -1
        self.steps += 1
        arrived = self.position == self.length
        return self.position, 1.0 if arrived else -0.01, arrived, self.steps >= 100, self._info()

    def _info(self) -> dict[str, Any]:
        return {"action_mask": [self.position > 0, True]}


def main() -> None:
    config = a3c.load_config(None, {"algo": "ppo", "total_steps": 100_000, "stop_reward": 0.9, "workers.count": 2})
    result = a3c.train(config, env=Corridor)
    print(f"{result.status}: greedy reward {a3c.evaluate(result.run_dir, env=Corridor)['mean_reward']:.2f}")


if __name__ == "__main__":
    main()
