"""Choose what the user left open: the algorithm's own defaults for the env, and the values that follow others.

A key changes only itself. The exceptions are declared as `auto`, and each choice records where it came from.
"""

import math
from typing import Any

from a3c.algorithms.base import Algorithm
from a3c.config import Config
from a3c.config.validation import is_within, values_by_key
from a3c.errors import InputError
from a3c.tracking.budget import Budget
from a3c.training.auto.planning import Plan
from a3c.training.continuing import adapted_keys, open_keys
from a3c.training.sizing import MAX_AUTO_WORKERS, batch_size, resolve_worker_count
from a3c.vector.source import ProbeResult
from a3c.vector.spaces import has_grid, has_image, lists_in

_RECURRENT_STEPS = 20  # as in the A3C paper; gradients reach no further back than the rollout


class Defaults:
    """Fills in the open keys of `config`, for an algorithm of that `kind` on the probed env.

    `earlier` is the config of the weights that the run starts from, if any. The model and rewards must suit them.
    The values of a `plan` win over the algorithm's own.
    """

    def __init__(
        self, config: Config, kind: type[Algorithm], probe: ProbeResult, earlier: Config | None, plan: Plan | None
    ) -> None:
        self._probe, self._open, own = probe, open_keys(config), dict(kind.defaults(probe.spaces))
        if refused := sorted(own.keys() - adapted_keys()):
            raise InputError(f"{config.algo}: defaults() gives {', '.join(refused)}, which a run cannot choose")
        own |= plan.defaults if plan else {}
        # The batch is put back once the rollout has been fitted to it.
        self.config, self.usual = config.updated({"rollout.batch": "auto"}), Config().updated(own)
        """The run's config so far, and the one that it would have if the user had set nothing."""
        self.origins: dict[str, str] = {}
        """For each key that was chosen here, where its value came from."""
        self.followed: dict[str, str] = {}
        """For each key that was moved from its default to suit another setting, the name of that setting."""
        self._choose(own, f"{config.algo}'s default for this env")
        self.origins |= plan.origins() if plan else {}
        self._all_envs: int | None = own.get("workers.envs") if self._open else None
        if earlier is None:
            self._follow_own_layers()
        else:
            kept = ["model", "reward"] if earlier.algo == config.algo else ["model"]
            self._choose(
                {key: value for key, value in values_by_key(earlier).items() if is_within(key, kept)}, "init_from"
            )
        self._follow_wrappers(kind)
        self._follow_teacher(kind)
        self._fit_rollout(config.rollout.batch)
        self.config = self.config.updated(
            {"rollout.batch": config.rollout.batch} if "rollout.batch" in config.given_keys() else {}
        )
        if self.config.model.shared and "model.shared" in self.origins and config.model.value_hidden is not None:
            raise InputError(
                f"model.value_hidden needs a trunk of its own, but model.shared is true ({self.origins['model.shared']}"
                "); also set model.shared=false"
            )

    def _choose(self, values: dict[str, Any], origin: str) -> None:
        chosen = {key: value for key, value in values.items() if key in self._open}
        self.config = self.config.updated(chosen)
        self.origins |= dict.fromkeys(chosen, origin)

    def _follow(self, key: str, value: Any, leader: str) -> None:
        if value != values_by_key(self.config)[key]:
            self.config = self.config.updated({key: value})
            self.origins[key], self.followed[key] = f"auto: follows {leader}", leader

    def _follow_own_layers(self) -> None:
        """Code that reads images usually divides them by 255 itself, so by default it gets the pixels."""
        model = self.config.model
        is_open = {"model.normalize_images", "model.normalize_observations"} <= self._open
        if is_open and (model.encoder or model.network) and has_image(self._probe.spaces.observation):
            self._follow("model.normalize_images", False, "model.network" if model.network else "model.encoder")

    def _follow_wrappers(self, kind: type[Algorithm]) -> None:
        """Turn on the keys that do the work of the normalising wrappers that were taken off the env."""
        for key, wrapper in self._probe.replaced_wrappers.items():
            if kind.may_see_rewards or key != "reward.normalize":
                self._follow(key, True, f"the env's {wrapper}")

    def _follow_teacher(self, kind: type[Algorithm]) -> None:
        """A cloned policy needs less exploration, or smaller updates, than a new one."""
        if self.config.imitation.has_teacher:
            for key, value in kind.student_class().defaults(self._probe.spaces).items():
                if key in self._open:
                    self._follow(key, value, "imitation")

    def _fit_rollout(self, batch: int | None) -> None:
        """Choose the rollout's length and the number of envs, to suit a recurrent model and the user's `batch`."""
        config, has_own_steps = self.config, "rollout.steps" in self.origins
        if config.model.recurrent and has_own_steps:
            self._follow("rollout.steps", max(config.rollout.steps, _RECURRENT_STEPS), "model.recurrent")
        if self._all_envs and self._probe.is_io_bound:
            self._all_envs = max(self._all_envs, MAX_AUTO_WORKERS)
        if not batch:
            return
        workers = 1 if config.workers.count == "auto" else max(config.workers.count, 1)
        envs = workers * config.workers.envs
        if self._all_envs and "workers.envs" in self._open:
            columns = batch if has_own_steps else batch // config.rollout.steps
            self._all_envs = envs = workers * _largest_divisor(columns // workers, math.ceil(self._all_envs / workers))
        if has_own_steps:
            columns = batch // envs if batch % envs == 0 else batch
            self._follow("rollout.steps", _largest_divisor(columns, self.config.rollout.steps), "rollout.batch")

    def with_workers(self, algorithm: Algorithm) -> Config:
        """Choose the workers, and return the final config. The cores change how envs are shared, never the batch."""
        config, total = self.config, self._all_envs
        is_auto, steps, envs = config.workers.count == "auto", config.rollout.steps, config.workers.envs
        workers_learn, is_lockstep = algorithm.worker_trainer() is not None, algorithm.max_policy_lag == 0
        shares_envs = (
            total is not None and "workers.envs" in self._open and (self._probe.is_io_bound or not workers_learn)
        )
        # Envs that are shared out add up to a part of any batch that they were fitted to, whatever the count.
        unshared = config.updated({"rollout.batch": None}) if shares_envs else config
        count = resolve_worker_count(unshared, algorithm, self._probe)
        layout: dict[str, Any] = {}
        if total and shares_envs:
            while is_auto and count > 1 and total % count:
                count -= 1
            group = 1 if config.rollout.batch else self._probe.group_size
            layout["workers.envs"] = envs = group * math.ceil(total / max(count, 1) / group)
            if count > 1 and not (is_lockstep or workers_learn):
                layout["rollout.batch"] = count * envs * steps
        elif total and is_auto and is_lockstep:
            rollouts = max(total // envs, 1)
            while count > 1 and rollouts % count:
                count -= 1
            if rollouts > max(count, 1) and algorithm.learns_by_the_batch:
                layout["rollout.batch"] = rollouts * envs * steps
        elif total and not (is_lockstep or workers_learn) and (rollouts := min(count, total // envs)) > 1:
            layout["rollout.batch"] = rollouts * envs * steps
        if config.rollout.batch:
            layout.pop("rollout.batch", None)
        self.origins |= dict.fromkeys(layout, "auto: follows workers.count")
        if is_auto:
            self.origins["workers.count"] = "auto: follows the cores and the env"
        self.config = config.updated({"workers.count": count, **layout})
        resolve_worker_count(self.config, algorithm, self._probe)  # it refuses a batch that the layout cannot fill
        return self.config

    def describe(self, algorithm: Algorithm) -> list[str]:
        """Return the lines with which a run says what it chose."""
        values = values_by_key(self.config)
        lines = [_describe_run(self.config, algorithm, self._probe)] if self._open & self.origins.keys() else []
        lines += [f"  {key} is {str(values[key]).lower()}, to suit {leader}" for key, leader in self.followed.items()]
        if algorithm.relabels_goals:
            lines.append("  the env has goals, so replayed steps are relabelled with those that were achieved")
        elif self._probe.spaces.has_goals and algorithm.may_see_rewards:
            lines.append("  the env's goals are not relabelled in hindsight, as they are by default in sac and dqn")
        return lines + [
            f"  {key} does the work of the env's {wrapper}; use the trained policy on the env without that wrapper"
            for key, wrapper in self._probe.replaced_wrappers.items()
        ]


def _largest_divisor(number: int, at_most: int) -> int:
    return next(divisor for divisor in range(at_most, 0, -1) if number % divisor == 0)


def _describe_run(config: Config, algorithm: Algorithm, probe: ProbeResult) -> str:
    model, count = config.model, int(config.workers.count)
    workers = f"{count} worker{'s' * (count > 1)}" if count else "no workers"
    reason = " (the env spends its time waiting)" if probe.is_io_bound and count > 1 else ""
    layers = [model.encoder or (f"{model.cnn} CNN" if has_image(probe.spaces.observation) else None)]
    layers += ["grid convolution" if model.convolves_grids and has_grid(probe.spaces.observation) else None]
    layers += ["list encoder" if lists_in(probe.spaces.observation) and not model.encoder else None]
    layers += [f"{'x'.join(map(str, model.hidden))} {model.activation}" if model.hidden else None, model.recurrent]
    scaled = {"observations": model.normalize_observations, "rewards": config.reward.normalize}
    normalised = " and ".join(name for name, is_on in scaled.items() if is_on)
    return (
        f"Training {config.algo} for {Budget.of(config)}: {workers}{reason}, "
        f"{max(count, 1) * config.workers.envs} envs, batches of {batch_size(config, algorithm, count):,} steps, "
        f"model {model.network or ' + '.join(filter(None, layers)) or 'linear'}"
        + (f", normalised {normalised}" if normalised else "")
    )
