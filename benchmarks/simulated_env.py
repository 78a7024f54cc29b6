"""CartPole with a process of its own, as an env around a simulator has."""

import subprocess
from typing import Any

import gymnasium as gym


class WithSimulator(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._simulator = subprocess.Popen(["sleep", "86400"], start_new_session=True)  # as a daemon, the harder case

    def close(self) -> None:
        self._simulator.terminate()
        self._simulator.wait()
        super().close()


def make() -> gym.Env[Any, Any]:
    return WithSimulator(gym.make("CartPole-v1"))
