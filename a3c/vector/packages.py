"""Know which package registers a family of env ids, so that it can be imported, or named to a user who lacks it."""

import re
from importlib.util import find_spec
from typing import NamedTuple


class Package(NamedTuple):
    ids: str
    """A regular expression for how the ids begin."""
    module: str
    """The module whose import registers them."""
    requirement: str
    """What `pip install` takes."""


_PACKAGES = (
    Package("MiniGrid-|BabyAI-", "minigrid", "'a3c[minigrid]'"),
    Package("dm_control/", "shimmy", "'a3c[dmc]'"),
    Package(
        "Fetch|Hand(Reach|Manipulate)|(Point|Ant)Maze|Adroit|FrankaKitchen", "gymnasium_robotics", "gymnasium-robotics"
    ),
    Package("Panda", "panda_gym", "panda-gym"),
    Package("(highway|merge|roundabout|parking|intersection|racetrack)(-|$)", "highway_env", "highway-env"),
    Package("MiniWorld-", "miniworld", "miniworld"),
    Package("FlappyBird", "flappy_bird_gymnasium", "flappy-bird-gymnasium"),
    Package("", "ale_py", "ale-py"),  # Atari's older ids, such as PongNoFrameskip-v4, share no prefix
)
_EXTRAS = {"box2d": "box2d", "mujoco": "mujoco", "pygame": "video"}
"""The extra that brings each library, by a word of the error that Gymnasium raises without it."""


def package_of(env_id: str) -> Package:
    return next(package for package in _PACKAGES if re.match(package.ids, env_id))


def advice_for_id(env_id: str) -> str:
    """Say how to get an env that nothing has registered."""
    if not find_spec((package := package_of(env_id)).module):
        return f"It needs `pip install {package.requirement}`, and is then also named {package.module}:{env_id}"
    return f"If a package registers it, install that, and write env.id=package:{env_id} with the name that you import"


def advice_for_module(module: str) -> str:
    """Return a sentence on how to install a known package that is missing, and otherwise nothing."""
    known = (each for each in _PACKAGES if each.module == module.partition(".")[0] and not find_spec(each.module))
    return "".join(f". It needs `pip install {package.requirement}`" for package in known)


def advice_for_error(error: Exception) -> str:
    """Return a sentence that names the extra which has the library that an env lacks, and otherwise nothing."""
    extra = next((extra for word, extra in _EXTRAS.items() if word in str(error).lower()), None)
    return f". The {extra} extra has it: `pip install 'a3c[{extra}]'`" if extra else ""
