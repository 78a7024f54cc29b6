"""A window that shows an env's frames, and what any env's window needs."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium.error import DependencyNotInstalled

from a3c.errors import InputError
from a3c.training.playing import FRAMES_PER_SECOND
from a3c.vector.batch import NO_FRAMES
from a3c.vector.packages import advice_for_error

_SMALLEST_SIDE = 400


class WindowClosedError(Exception):
    """The user closed the window before the last episode had ended."""


@contextmanager
def needing_a_window() -> Iterator[None]:
    """Refuse to begin without a display, and name the extra to install if a library turns out to be missing."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        raise InputError("there is no display to show a window on; `a3c evaluate RUN_DIR --video FILE.mp4` needs none")
    try:
        yield
    except (DependencyNotInstalled, ImportError) as error:
        raise InputError(f"cannot show the env: {error}{advice_for_error(error)}") from error


def still_open() -> bool:
    """Return True, or raise `WindowClosedError` if a pygame window was closed. Gymnasium's envs ignore that button."""
    pygame = sys.modules.get("pygame")
    if pygame and pygame.display.get_init() and pygame.event.get(pygame.QUIT):
        raise WindowClosedError
    return True


class FrameWindow:
    """Shows frames at the rate that an env's `metadata` gives."""

    def __init__(self, title: str | None, metadata: Mapping[str, Any]) -> None:
        import pygame

        self._pygame: Any = pygame
        self._title, self._clock = title or "a3c", pygame.time.Clock()
        self._rate = metadata.get("render_fps") or FRAMES_PER_SECOND

    def show(self, frame: Any) -> bool:
        """Show an RGB frame [H, W, 3], enlarged if it is small, and return `still_open()`."""
        if not isinstance(frame, np.ndarray):
            raise InputError(NO_FRAMES)
        pygame, image = self._pygame, self._pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        image = pygame.transform.scale_by(image, max(_SMALLEST_SIDE // max(frame.shape[:2]), 1))
        if pygame.display.get_surface() is None:
            pygame.display.set_mode(image.get_size())
            pygame.display.set_caption(self._title)
        pygame.display.get_surface().blit(image, (0, 0))
        pygame.display.flip()
        self._clock.tick(self._rate)
        return still_open()

    def close(self) -> None:
        self._pygame.display.quit()
