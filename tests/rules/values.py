"""Another valid value for any config key."""

import typing
from contextlib import suppress

import a3c
from a3c.config.validation import fields, values_by_key

FIELDS = dict(fields(a3c.Config))
_NAMED = {
    "algo_settings": {"unknown": 1},
    "task": "a3c.training.gymnasium_task:GymnasiumTask",
    "task_settings": {"unknown": 1},
    "callbacks": [{"id": "tests.rules.envs:Spoil", "kwargs": {"after": 10**9}}],
    "device": "auto",
    "data.columns": {"close": "Settle"},
    "data.encoding": "cp1252",
    "env.kwargs": {"max_episode_steps": 7},
    "eval.kwargs": {"max_episode_steps": 7},
    "env.wrappers": ["gymnasium.wrappers:RecordEpisodeStatistics"],
    "model.encoder": "tests.rules.envs:Reader",
    "model.network": "tests.rules.envs:Linear",
    "rollout.batch": 384,
    "pebble.teacher": ["mistake"],
    "trading.baselines": ["tests.trading.ideas:equal_weights"],
    "trading.reward": "tests.trading.ideas:log_return",
    "trading.features": ["return", "range"],
    "trading.positions": [1, 0, -1],
}
_GUESSES = [True, False, 2, 3, 0.5, 0.25, 100, "2011-01-01", "text", [5], ["text"], {"text": 1}, {}]


def _literals(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [value for part in typing.get_args(annotation) for value in _literals(part)]


def other_value(config, key, rng):
    """A value that the schema accepts for `key`, and that is not the one in `config`."""
    current = values_by_key(config)[key]
    nearby = [current * 2, current / 2, current + 1] if type(current) in (int, float) else []
    choices = [*_literals(FIELDS[key].annotation), *nearby]
    for value in [*([_NAMED[key]] if key in _NAMED else []), *rng.sample(choices, len(choices)), *_GUESSES]:
        with suppress(a3c.InputError):
            is_value = value != "auto" or key not in ("workers.count", "reward.clip")
            if is_value and values_by_key(config.updated({key: value}))[key] != current:
                return value
    raise AssertionError(f"no other value is known for {key}")
