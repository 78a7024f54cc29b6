"""Find the folder of a local sweep, and join the command with what that folder has stored."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from a3c.config.validation import differences
from a3c.errors import InputError
from a3c.sweeps.migration import migrated_plan
from a3c.sweeps.plan import Plan
from a3c.sweeps.state import STATE_FILE, StoredConfig, SweepState, read_state

logger = logging.getLogger("a3c")


def default_folder(plan: Plan, sweep_file: Path) -> Path:
    """Return the folder under `runs/` in which this command began a sweep, or else the one for a new sweep."""
    prefix = re.sub(r"[^\w.-]+", "_", f"sweep-{sweep_file.stem}-")
    if (own := Path("runs", prefix + plan.fingerprint)).is_dir():
        return own
    for folder in sorted(Path("runs").glob(prefix + "?" * len(plan.fingerprint))):  # older formats had other names
        with suppress(InputError):
            if _continued_plan(plan, read_state(folder), folder, is_named=False):
                return folder
    return own


def open_sweep(plan: Plan, folder: Path) -> tuple[SweepState, Plan]:
    """Return the state of the sweep in `folder`, and `plan` with the settings that the sweep began with."""
    trials, begun = [], replace(plan, sweep_id=plan.fingerprint)
    if (folder / STATE_FILE).exists():
        state = read_state(folder)
        if (continued := _continued_plan(plan, state, folder, is_named=True)) is None:
            raise InputError(
                f"run_dir: {folder} holds a sweep with another file, config, env, overrides or --seeds; "
                "choose another folder"
            )
        trials, begun = state.trials, continued
    elif any(folder.glob("trial-[0-9][0-9][0-9]*")):
        raise InputError(f"run_dir: {folder} holds trials but no {STATE_FILE}; choose another folder")
    if kept := {key for name, base in plan.bases.items() for key in differences(base, begun.bases[name])}:
        logger.warning(
            "warning: this sweep keeps the %s that it began with. For today's config, choose another run_dir",
            ", ".join(sorted(kept)),
        )
    return SweepState(
        began_in=begun.began_in,
        sweep_id=begun.sweep_id,
        fingerprint=plan.fingerprint,
        metric=(plan.metric.name, plan.metric.sign),
        configs=[StoredConfig.of(base) for base in begun.bases.values()],
        trials=trials,
    ), begun


def _continued_plan(plan: Plan, state: SweepState, folder: Path, is_named: bool) -> Plan | None:
    """Return `plan` as the stored sweep follows it, or None if another command began that sweep."""
    plan = replace(plan.in_format(state.began_in), sweep_id=state.sweep_id)
    if not state.configs:
        return migrated_plan(plan, state, folder, is_named)
    if state.fingerprint != plan.fingerprint:
        return None
    bases = (stored.read(state.format_version) for stored in state.configs)
    return replace(plan, bases=dict(zip(plan.bases, bases, strict=True)))
