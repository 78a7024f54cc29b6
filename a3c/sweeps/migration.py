"""Recover the settings of a sweep in format 1 or 2 from its trials' own configs.

Those formats stored only a fingerprint of the sweep's command and config. The defaults and the shipped configs may have
been retuned since, so today's config need not be the one that the trials had.
"""

import hashlib
import json
from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from a3c.config import Config, load_config, shipped_configs
from a3c.config.stored import stored_config
from a3c.config.validation import differences, values_by_key
from a3c.config.yaml_text import read_yaml
from a3c.errors import InputError
from a3c.sweeps.plan import Plan
from a3c.sweeps.results import stored_metric
from a3c.sweeps.state import SweepState
from a3c.sweeps.trials import CONFIG_PARAMETER
from a3c.tracking.run_folder import RunFolder
from a3c.training.continuing import changes_since_start

_RELEASED_VALUES = {"optim.lr": 3e-3, "optim.weight_decay": 1e-3, "loss.entropy_coef": 0.05}
"""What `a3c_stock` and `a3c_synthetic` held in format 2, for the retuned keys that sweeps commonly search."""


def migrated_plan(plan: Plan, state: SweepState, folder: Path, is_named: bool) -> Plan | None:
    """Return `plan` with the settings of the trials in `folder`, or None if another command began that sweep.

    `is_named` says that the user chose the folder, so that weaker evidence than the fingerprint will do.
    """
    try:
        kept = _settings_to_keep(plan, state, folder)
    except LookupError:  # the trials had other parameters
        return None
    earlier = replace(plan, bases={name: base.updated(kept[name]) for name, base in plan.bases.items()})
    if state.fingerprint == _old_fingerprint(plan, folder):
        return earlier
    retuned = [name for name in kept if kept[name]]
    if not retuned or not all(_is_retuned(name, kept[name].keys(), plan, state, folder) for name in retuned):
        return None
    if state.fingerprint == _old_fingerprint(earlier, folder):
        return earlier
    # If a retuned key is also swept or overridden, no trial shows its old value. Some such values are known.
    as_released = {name: base.updated(_RELEASED_VALUES | kept[name]) for name, base in plan.bases.items()}
    if state.fingerprint == _old_fingerprint(replace(plan, bases=as_released), folder):
        return earlier
    gives_same_trials = (
        is_named
        and stored_metric(folder, state)[0] == plan.metric.name
        and all(len(trial.run_dirs) in (0, plan.seeds) for trial in state.trials)
        and all(plan.values_at(trial.point) == trial.values for trial in state.trials)
        and not any(_settings_to_keep(earlier, state, folder).values())
    )
    return earlier if gives_same_trials else None


def _settings_to_keep(plan: Plan, state: SweepState, folder: Path) -> dict[str | None, dict[str, Any]]:
    """For each base config, find the stored values that `plan` would not give its trials today.

    The majority decides, since the user may have resumed one trial by hand with other settings.
    """
    found: dict[str | None, list[dict[str, Any]]] = {name: [] for name in plan.bases}
    for trial in state.trials:
        if trial.run_dirs and (run := RunFolder(folder / trial.run_dirs[0])).has_begun:
            config = plan.run_config(trial, folder, state.trials).updated({"run_dir": run.path})
            stored = values_by_key(run.read_config())
            name = trial.values.get(CONFIG_PARAMETER, next(iter(found)))
            found[name].append({key: stored[key] for key in changes_since_start(config) or ()})
    return {name: max(each, key=each.count, default={}) for name, each in found.items()}


def _is_retuned(name: str | None, keys: Set[str], plan: Plan, state: SweepState, folder: Path) -> bool:
    """Tell whether the base `name` differs from the trials in `keys` because it is a shipped config that was retuned.

    The alternative is that the command names another config. That shows if a shipped one differs in only some of them.
    """
    base, shipped = plan.bases[name], map(load_config, shipped_configs().values())
    related = [each for each in shipped if (each.algo, each.env.id) == (base.algo, base.env.id)]
    for other in related:
        with suppress(InputError):  # that config does not go with the command's overrides
            if _settings_to_keep(replace(plan, bases=plan.bases | {name: other}), state, folder)[name].keys() < keys:
                return False
    return not keys & {"algo", "env.id"} and any(not differences(each, base) for each in related)


def _old_fingerprint(plan: Plan, folder: Path) -> str:
    """Compute the fingerprint as formats 1 and 2 did: from the values that were not their defaults, in their order."""
    search = plan.file.model_dump(include={"method", "early_terminate"}, exclude_defaults=True)
    if plan.began_in == 1:  # `strict` was false by default
        rule = search.pop("early_terminate", {})
        rule |= {} if rule.pop("strict", True) is False else {"strict": True}
        search |= {"early_terminate": rule} if rule else {}
    old_defaults = stored_config({}, plan.began_in)
    new_defaults = differences(old_defaults, Config())
    order = next((read_yaml(path, is_ours=True) for path in folder.glob("trial-*/config.yaml")), {})
    bases = []
    for base in plan.bases.values():
        changed = differences(old_defaults, base)
        values = base.updated({key: value for key, value in new_defaults.items() if key not in changed})
        bases.append(_in_order(values.model_dump(mode="json", exclude_defaults=True, exclude={"defaults"}), order))
    definition = [
        search,
        [plan.metric.name, plan.metric.goal, plan.seeds],
        {".".join(path): item.model_dump(exclude_unset=True) for path, item in plan.parameters.items()},
        bases,
        plan.command_overrides,
        sorted(plan.overrides.items()),
    ]
    return hashlib.sha256(json.dumps(definition, default=str).encode()).hexdigest()[:8]


def _in_order(values: Any, like: Any) -> Any:
    if not (isinstance(values, dict) and isinstance(like, dict)):
        return values
    return {key: _in_order(values[key], like.get(key)) for key in {**like, **values} if key in values}
