import math
from functools import partial

from a3c.config.sections import EnvConfig
from a3c.training.diagnosis.random_play import sample_random_play
from a3c.vector import env_source


def source_of(env):
    return env_source(EnvConfig(id=env)) if isinstance(env, str) else env_source(EnvConfig(), partial(env))


def sample(env, steps=2000):
    return sample_random_play(source_of(env), math.inf, steps)
