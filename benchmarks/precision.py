"""Whether bfloat16 learns from images as well as float32, on a game that is short enough to learn to the end.

python -m benchmarks.precision [--seeds N] [--steps N] [key=value ...]

A processor without bfloat16 gives the same answer more slowly, since torch emulates the rounding.
"""

import argparse
import statistics
import tempfile
from typing import Any

import gymnasium as gym
import numpy as np

import a3c
from a3c.config import parse_overrides
from benchmarks.tables import print_header, print_row

_CELLS, _PIXELS_A_CELL = 6, 6


class Catch(gym.Env[Any, Any]):
    """A ball falls and bounces off the walls, before a mottled background. Catching it pays 1, and missing it -1.

    The two planes are the latest two frames, which together show the ball's direction.
    """

    observation_space = gym.spaces.Box(0, 255, (2, _CELLS * _PIXELS_A_CELL, _CELLS * _PIXELS_A_CELL), np.uint8)
    action_space = gym.spaces.Discrete(3)
    _BACKGROUND = np.random.default_rng(0).integers(60, 120, (_CELLS, _CELLS), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.row, self.paddle = 0, _CELLS // 2
        self.column, self.drift = self.np_random.integers(_CELLS), self.np_random.integers(-1, 2)
        return np.stack([self._frame()] * 2), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before = self._frame()
        if not 0 <= self.column + self.drift < _CELLS:
            self.drift = -self.drift
        self.row, self.column = self.row + 1, self.column + self.drift
        self.paddle = min(max(self.paddle + int(action) - 1, 0), _CELLS - 1)
        has_landed = self.row == _CELLS - 1
        reward = (1.0 if self.paddle == self.column else -1.0) if has_landed else 0.0
        return np.stack([before, self._frame()]), reward, has_landed, False, {}

    def _frame(self) -> Any:
        cells = self._BACKGROUND.copy()
        cells[-1, self.paddle], cells[self.row, self.column] = 180, 236
        return cells.repeat(_PIXELS_A_CELL, 0).repeat(_PIXELS_A_CELL, 1)


class _Curve(a3c.Callback):
    every_steps = 1000

    def __init__(self) -> None:
        self.returns: list[float] = []

    def on_step(self, run: a3c.Run) -> None:
        self.returns.append(run.metrics["episode/reward_100"])


def _scores(settings: dict[str, Any]) -> tuple[float, float]:
    """Return the mean of the learning curve, which is higher if learning is earlier, and the last policy's score."""
    with tempfile.TemporaryDirectory() as folder:
        a3c.train(settings | {"run_dir": folder}, Catch, callbacks=[curve := _Curve()])
        played = a3c.evaluate(f"{folder}/checkpoints/last.pt", env=Catch, episodes=200, greedy=True)
    return statistics.mean(curve.returns), played["mean_reward"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=30_000)
    args, words = parser.parse_known_args()
    settings = {"total_steps": args.steps, "optim.schedule": "constant", "workers.count": 0, "threads": 1}
    settings |= {"log.console": False, "eval.time_share": 0}
    print_header("Precision", "Return over all of training", "Greedy return at the end")
    for precision in ("float32", "bfloat16"):
        each = settings | parse_overrides(words) | {"model.precision": precision}
        columns = zip(*(_scores(each | {"seed": seed}) for seed in range(args.seeds)), strict=True)
        print_row(precision, *(f"{statistics.mean(c):.2f} ({'; '.join(f'{x:.2f}' for x in c)})" for c in columns))


if __name__ == "__main__":
    main()
