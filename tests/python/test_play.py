"""`a3c play`, on SDL's display in memory."""

import sys
from typing import ClassVar

import numpy as np
import pytest

import a3c
from a3c.cli import main
from tests.tiny_envs import Constant

pygame = pytest.importorskip("pygame", reason="needs the video extra")


class OnlyFrames(Constant):
    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 1000}

    def __init__(self, render_mode=None):
        super().__init__()

    def render(self):
        return np.full((10, 20, 3), (self.steps, 0, 200), np.uint8)


class OnlyHuman(Constant):
    def __init__(self, render_mode=None):
        super().__init__()
        assert render_mode in (None, "human")
        self.render_mode = render_mode

    def step(self, action):
        print(self.render_mode or "", end="")
        return super().step(action)


@pytest.fixture
def screens(monkeypatch):
    """The pixels [W, H, 3] that the window has shown."""
    shown = []
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(
        pygame.display, "flip", lambda: shown.append(pygame.surfarray.array3d(pygame.display.get_surface()))
    )
    return shown


@pytest.fixture
def trained(configure):
    return lambda env=None: str(a3c.train(configure({"total_steps": 64, "eval.time_share": 0}), env).run_dir)


def test_an_agent_is_shown_in_its_envs_own_window_as_it_is_evaluated(trained, screens, capsys):
    run_dir = trained()
    assert main(["play", run_dir, "--episodes=1", "--seed=3"]) == 0
    steps = int(a3c.evaluate(run_dir, episodes=1, seed=3, overrides={"env.native": False})["mean_reward"])
    assert f"Episode 1: reward {steps} in {steps} steps" in capsys.readouterr().out
    assert [screen.shape for screen in screens] == [(600, 400, 3)] * (steps + 2)  # a reset comes before and after
    assert not np.array_equal(screens[0], screens[-1])


def test_an_env_with_no_window_has_its_frames_shown(trained, screens):
    assert main(["play", trained(OnlyFrames), "--episodes=2"]) == 0
    assert [screen[-1, -1].tolist() for screen in screens] == [[step, 0, 200] for step in range(5)] * 2
    assert screens[0].shape == (400, 200, 3)


def test_an_env_with_no_frames_draws_itself(trained, screens, capsys):
    assert main(["play", trained(OnlyHuman), "--episodes=1"]) == 0
    assert capsys.readouterr().out.count("human") == 5


def test_a_game_of_two_agents_is_shown_too(configure, screens, monkeypatch):
    game = pytest.importorskip("pettingzoo.classic.tictactoe.tictactoe")
    monkeypatch.setitem(game.raw_env.metadata, "render_fps", 1000)
    run_dir = a3c.train(configure({"algo": "ppo", "total_steps": 64, "eval.time_share": 0}), game.raw_env).run_dir
    assert main(["play", str(run_dir), "--episodes=1"]) == 0
    assert len({screen.tobytes() for screen in screens}) >= 5  # no game is over in fewer moves


@pytest.mark.parametrize("env", [None, OnlyFrames])
def test_closing_the_window_ends_the_command(trained, screens, monkeypatch, capsys, env):
    monkeypatch.setattr(pygame.display, "flip", lambda: pygame.event.post(pygame.event.Event(pygame.QUIT)))
    assert main(["play", trained(env)]) == 0
    assert "Episode" not in capsys.readouterr().out


@pytest.mark.linux
def test_what_a_window_needs_is_named(trained, monkeypatch, capsys):
    run_dir = trained(OnlyFrames)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    assert main(["play", run_dir]) == 2
    assert "--video" in capsys.readouterr().err
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert main(["play", run_dir]) == 2
    assert "The video extra" in capsys.readouterr().err
