"""Choose what the user left open: the algorithm's own defaults for the env, and how workers share the envs."""

import math
from typing import Any

from a3c.algorithms.base import Algorithm
from a3c.config import Config
from a3c.config.validation import is_within, values_by_key
from a3c.errors import InputError
from a3c.training.continuing import ADAPTED_KEYS, open_keys
from a3c.training.sizing import MAX_AUTO_WORKERS, batch_size, resolve_worker_count
from a3c.vector.source import Probe
from a3c.vector.spaces import has_image

_TUNED_TOGETHER = [
    (["reward"], ["reward"]),
    (["optim.name"], ["optim"]),
    (["model.encoder", "model.network"], ["model"]),
    (["model.normalize_observations"], ["model.normalize_epsilon"]),
    (["model.value_hidden"], ["model.shared"]),
]
"""Whoever changes one of the first keys keeps the fixed defaults of the second, with which that setting makes sense."""
_RECURRENT_STEPS = 20  # as in the A3C paper; gradients reach no further back than the rollout


def _withheld(config: Config, own: dict[str, Any]) -> list[str]:
    """The keys and sections of `own` that do not go with what the user has set."""
    values, usual, given = values_by_key(config), values_by_key(Config()) | own, config.given_keys()
    changed = [key for key in given if values[key] != usual[key]]
    keys = [key for causes, keys in _TUNED_TOGETHER if any(is_within(each, causes) for each in changed) for key in keys]
    if batch := config.rollout.batch:
        envs, count = usual["workers.envs"], config.workers.count
        is_shared_evenly = "workers.envs" not in given and (count in ("auto", 0) or envs % int(count) == 0)
        if "rollout.steps" in given or not is_shared_evenly or batch % (envs * usual["rollout.steps"]):
            keys += ["rollout.steps", "workers.envs"]
    return keys


class Defaults:
    """`earlier` is the config of the weights that the run starts from, which its model and rewards must suit."""

    def __init__(self, config: Config, kind: type[Algorithm], probe: Probe, earlier: Config | None) -> None:
        self._probe, self._open, own = probe, open_keys(config), dict(kind.defaults(probe.spaces))
        if refused := sorted(own.keys() - ADAPTED_KEYS):
            raise InputError(f"{config.algo}: defaults() gives {', '.join(refused)}, which a run cannot choose")
        if (earlier or config).model.recurrent and "rollout.steps" in own:
            own["rollout.steps"] = max(own["rollout.steps"], _RECURRENT_STEPS)
        if probe.waits and "workers.envs" in own:
            own["workers.envs"] = max(own["workers.envs"], MAX_AUTO_WORKERS)
        withheld = _withheld(config, own)
        own = {key: value for key, value in own.items() if not is_within(key, withheld)}
        if earlier is not None:
            kept = ["model"] if "reward" in withheld or earlier.algo != config.algo else ["model", "reward"]
            own |= {key: value for key, value in values_by_key(earlier).items() if is_within(key, kept)}
        self._all_envs: int | None = own.get("workers.envs") if self._open else None
        chosen = {key: value for key, value in own.items() if key in self._open}
        self.config = config.updated(chosen)
        self.chose_any = bool(chosen)

    def with_workers(self, algorithm: Algorithm) -> Config:
        """The number of cores changes how the envs are shared out, and never the batch."""
        config, total = self.config, self._all_envs
        is_auto, steps, envs = config.workers.count == "auto", config.rollout.steps, config.workers.envs
        workers_learn, is_lockstep = algorithm.worker_trainer() is not None, algorithm.max_policy_lag == 0
        shares_envs = total is not None and "workers.envs" in self._open and (self._probe.waits or not workers_learn)
        # Envs that are shared out add up to a part of any batch that they were kept for, whatever the count.
        unshared = config.updated({"rollout.batch": None}) if shares_envs else config
        count = resolve_worker_count(unshared, algorithm, self._probe)
        layout: dict[str, Any] = {}
        if total and shares_envs:
            while is_auto and count > 1 and total % count:
                count -= 1
            layout["workers.envs"] = envs = math.ceil(total / max(count, 1))
            if count > 1 and not (is_lockstep or workers_learn):
                layout["rollout.batch"] = count * envs * steps
        elif total and is_auto and is_lockstep:
            rollouts = max(total // envs, 1)
            while count > 1 and rollouts % count:
                count -= 1
            if rollouts > max(count, 1) and algorithm.learns_by_the_batch:
                layout["rollout.batch"] = rollouts * envs * steps
        if config.rollout.batch:
            layout.pop("rollout.batch", None)
        return config.updated({"workers.count": count, **layout})


def describe_choices(config: Config, algorithm: Algorithm, probe: Probe) -> str:
    model, count = config.model, int(config.workers.count)
    workers = f"{count} worker{'s' * (count > 1)}" if count else "no workers"
    reason = " (the env spends its time waiting)" if probe.waits and count > 1 else ""
    layers = [model.encoder or (f"{model.cnn} CNN" if has_image(probe.spaces.observation) else None)]
    layers += [f"{'x'.join(map(str, model.hidden))} {model.activation}" if model.hidden else None, model.recurrent]
    scaled = {"observations": model.normalize_observations, "rewards": config.reward.normalize}
    normalised = " and ".join(name for name, is_on in scaled.items() if is_on)
    return (
        f"Training {config.algo} for {config.total_steps:,} steps: {workers}{reason}, "
        f"{max(count, 1) * config.workers.envs} envs, batches of {batch_size(config, algorithm, count):,} steps, "
        f"model {model.network or ' + '.join(filter(None, layers)) or 'linear'}"
        + (f", normalised {normalised}" if normalised else "")
    )
