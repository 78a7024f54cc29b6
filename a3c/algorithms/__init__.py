"""What is learned. Nothing here knows where it runs."""

from importlib import import_module

from a3c.algorithms.base import Algorithm

_CLASSES = {
    "a3c": "algorithms.a3c:A3C",
    "a2c": "algorithms.a2c:A2C",
    "hogwild": "algorithms.hogwild:Hogwild",
    "ppo": "algorithms.ppo:PPO",
    "cem": "algorithms.cem:CrossEntropy",
    "reinforce": "algorithms.reinforce:Reinforce",
    "sac": "algorithms.sac:SAC",
    "pebble": "preferences.pebble:Pebble",
}


def algorithm_class(name: str) -> type[Algorithm]:
    module, _, class_name = _CLASSES[name].partition(":")
    found: type[Algorithm] = getattr(import_module(f"a3c.{module}"), class_name)
    return found
