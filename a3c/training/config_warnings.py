"""Tell the user of settings that the run will not read, and of code that only this program can find."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping

from a3c.algorithms.base import Algorithm
from a3c.config import Config
from a3c.config.base import IdleKeys, Section
from a3c.config.registry import ALGORITHM_SECTIONS, SECTIONS, TASKS
from a3c.config.sections import as_call
from a3c.config.stored import FORMAT_VERSION, stored_config
from a3c.config.validation import differences, is_within
from a3c.support.importing import bare_name, is_portable
from a3c.training.task import Task
from a3c.vector.spaces import has_grid, has_image, lists_in

logger = logging.getLogger("a3c")
_ALGORITHMS_KEYS = ("algo_settings", "model", "optim", "loss", "reward", *ALGORITHM_SECTIONS)
_TASKS_KEYS = ("task_settings", "env", "eval", *(SECTIONS.keys() - ALGORITHM_SECTIONS))


def warn_of_unread(reasons: Mapping[str, str]) -> None:
    by_reason = defaultdict(list)
    for key, reason in reasons.items():
        by_reason[reason].append(key)
    for reason, keys in by_reason.items():
        logger.warning("warning: %s %s no effect, because %s", ", ".join(keys), "have" if keys[1:] else "has", reason)


def warn_of_config(config: Config, usual: Config, algorithm: Algorithm, task: Task) -> None:
    warn_of_unread(unread_keys(config, usual, algorithm, task))
    for text in algorithm.config_warnings():
        logger.warning("warning: %s", text)
    for key, reference in user_code(config):
        if not is_portable(reference):
            logger.warning(
                "warning: %s: %s exists only in this script, so no other program can %s this run; "
                "define it in a module that can be imported",
                key,
                bare_name(reference),
                "resume" if key == "callbacks" else "load",
            )


def user_code(config: Config) -> Iterator[tuple[str, str]]:
    """Yield each key that names the user's own code, apart from `env.id`, with its `module:callable`."""
    named: list[tuple[str, str | None]] = [("algo", config.algo), ("task", config.task)]
    named += [("model.encoder", config.model.encoder), ("model.network", config.model.network)]
    named += [("callbacks", as_call(item).id) for item in config.callbacks]
    named += [("env.wrappers", as_call(item).id) for item in config.env.wrappers]
    sections = ((name, section) for name, section in config if isinstance(section, Section))
    named += [(f"{name}.{key}", reference) for name, section in sections for key, reference in section.user_code()]
    return ((key, reference) for key, reference in named if reference and ":" in reference)


def unread_keys(config: Config, usual: Config, algorithm: Algorithm, task: Task) -> dict[str, str]:
    """Find the keys that are set in vain, each with the reason.

    A stored config lists every key, so one is left out while it has its fixed default, the default that it has in
    `usual`, or the value that a migration gives it.
    """
    defaults = (Config(), usual, stored_config({}, FORMAT_VERSION - 1))
    changes = [differences(each, config) for each in defaults]
    idle, unread = _idle_keys(config, algorithm, task), {}
    for key in (key for key in changes[0] if all(key in each for each in changes)):
        if is_within(key, _TASKS_KEYS) and not is_within(key, task.all_keys_read(config)):
            env = config.env.id if config.env.id in TASKS else f"not {' or '.join(TASKS)}"
            default = "task names no class of your own" if is_within(key, ["task_settings"]) else f"env.id is {env}"
            default = "the env has only one agent" if is_within(key, ["agents"]) else default
            unread[key] = default if config.task == "auto" else f"{config.task} does not read that"
        elif is_within(key, _ALGORITHMS_KEYS) and not is_within(key, algorithm.all_keys_read(config)):
            unread[key] = f"{config.algo} does not read that, with these settings"
        elif key in idle:
            unread[key] = idle[key]
    return unread


def _idle_keys(config: Config, algorithm: Algorithm, task: Task) -> dict[str, str]:
    """Find the keys that another setting, the env or the model leaves with no effect, each with its first reason."""
    policy, plays = algorithm.policy, config.eval.every_steps or (config.eval.time_share and algorithm.may_see_rewards)
    seen = policy.spaces.observation
    rules = {f"{name}.": section.idle_keys() for name, section in config if isinstance(section, Section)}
    rules[""] = [
        *task.keys.idle(),
        *algorithm.idle_keys(),
        (not has_image(seen), "model.cnn model.stacked_frames model.precision", "the observations hold no image"),
        (not lists_in(seen), "model.item_hidden model.max_items", "the observations hold no list"),
        (not has_grid(seen), "model.grid_filters", "the observations hold no small grid"),
        (getattr(policy, "value_trunk", True) is None, "model.value_hidden", "model.shared is true"),
        (getattr(policy, "log_std", True) is None, "model.log_std_init", "the model has no such weight"),
        (not task.source.has_lives, "env.end_on_life_loss", "only Atari's vector env has lives"),
        (not plays, "eval.episodes eval.kwargs", "no episodes are played to choose best.pt"),
        (algorithm.worker_trainer() and config.workers.count, "threads", "the workers learn, each on one thread"),
    ]
    return idle_reasons(rules)


def idle_reasons(rules: Mapping[str, IdleKeys]) -> dict[str, str]:
    """Return the first reason that applies to each key, from the rules for each prefix."""
    idle: dict[str, str] = {}
    for prefix, own in rules.items():
        for applies, names, reason in own:
            idle = {prefix + name: reason for name in names.split() if applies} | idle
    return idle
