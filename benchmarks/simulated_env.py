"""CartPole with a process of its own, as an env around a simulator has."""

import multiprocessing
import os
import subprocess
from typing import Any

import gymnasium as gym

OWNER = "A3C_SIMULATOR_OWNER"
"""The variable that tells a worker's simulator from one of the process that evaluates."""


class WithSimulator(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        environ = {**os.environ, OWNER: multiprocessing.current_process().name}
        # It starts as a daemon, which is the harder case.
        self._simulator = subprocess.Popen(["sleep", "86400"], env=environ, start_new_session=True)

    def close(self) -> None:
        self._simulator.terminate()
        self._simulator.wait()
        super().close()


def make() -> gym.Env[Any, Any]:
    return WithSimulator(gym.make("CartPole-v1"))
