"""Play episodes in a window, at the env's own pace."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from a3c.config import Config
from a3c.errors import InputError
from a3c.training.playing import Agent, Episode, ShouldContinue, play
from a3c.training.task import EvaluationRequest
from a3c.training.window import FrameWindow, needing_a_window, still_open
from a3c.vector import EnvBatch
from a3c.vector.source import run_source


def watch(
    agent_on: Callable[[EnvBatch], Agent], config: Config, request: EvaluationRequest, max_steps: int
) -> list[Episode]:
    """Play the requested episodes one after another, and print each one's reward."""
    episodes: list[Episode] = []
    with needing_a_window(), _shown_env(config, request) as (envs, show):
        for index in range(request.episodes):
            episodes += play(agent_on(envs), envs, request.seed + index, show, max_steps)
            print(f"Episode {index + 1}: reward {episodes[-1].reward:.6g} in {episodes[-1].length:,} steps", flush=True)
    return episodes


@contextmanager
def _shown_env(config: Config, request: EvaluationRequest) -> Iterator[tuple[EnvBatch, ShouldContinue]]:
    """Open one env with its own window. If it has none, as Atari's vector env has not, its frames are shown in ours."""
    frames = run_source(config, request.env, render=True)
    try:
        with closing(frames.open_checked(1)) as envs:
            metadata = getattr(envs.gymnasium_envs()[0], "metadata", {})
    except (InputError, AssertionError, ValueError):  # it may refuse every mode but "human"
        metadata = {"render_modes": ["human"]}
    if "human" in metadata.get("render_modes", ()):
        with closing(run_source(config, request.env, render="human").open_checked(1)) as envs:
            yield envs, still_open  # in this mode, an env draws and waits within its `step`
    else:
        with closing(frames.open_checked(1)) as envs, closing(FrameWindow(config.env.id, metadata)) as window:
            yield envs, lambda: window.show(envs.render())
