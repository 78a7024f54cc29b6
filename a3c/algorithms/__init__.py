"""What is learned. Nothing here knows where it runs."""

from importlib import import_module

from a3c.algorithms.base import Algorithm

_CLASSES = {
    "a3c": "a3c:A3C",
    "a2c": "a2c:A2C",
    "hogwild": "hogwild:Hogwild",
    "ppo": "ppo:PPO",
    "cem": "cem:CrossEntropy",
    "reinforce": "reinforce:Reinforce",
    "sac": "sac:SAC",
}


def algorithm_class(name: str) -> type[Algorithm]:
    module, _, class_name = _CLASSES[name].partition(":")
    found: type[Algorithm] = getattr(import_module(f"a3c.algorithms.{module}"), class_name)
    return found
