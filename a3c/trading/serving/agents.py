"""Load the trained agents that a folder holds: a run's own, or one for each seed."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from a3c.errors import InputError
from a3c.policy import trained_policy
from a3c.tracking.run_folder import RunFolder, is_complete
from a3c.trading.task import require_trading
from a3c.trading.trained_agent import TrainedAgent

logger = logging.getLogger("a3c")


def agents_in(folder: Path, overrides: Mapping[str, Any]) -> list[TrainedAgent]:
    """Load the agents. `overrides` may hold only the `data.*` keys that help to read prices."""
    if refused := [key for key in overrides if not key.startswith("data.") or key in ("data.path", "data.features")]:
        raise InputError(f"{refused[0]} cannot change after training; predict takes --data and keys that help read it")
    agents = []
    for run in _runs_in(folder):
        config = run.read_config(needs=("env", "data", "trading", "portfolio"))
        require_trading(config, f"{folder} is not a trading run")
        agents.append(TrainedAgent.load(config.updated(overrides), trained_policy(run.path), run.path))
    return agents


def _runs_in(folder: Path) -> list[RunFolder]:
    """Return the folder's runs. A walk-forward gives those of its last fold, which learned from the latest dates."""
    if (folder / "seeds.json").is_file():
        runs = [RunFolder(path) for path in sorted(folder.glob("seed_*"))]
        complete = [run for run in runs if is_complete(run.read_summary())]
        if not complete:
            raise InputError(f"no seed in {folder} has finished; continue them with train --resume")
        if unfinished := [run.path.name for run in runs if run not in complete]:
            logger.warning("warning: left out, as unfinished: %s", ", ".join(unfinished))
        return complete
    if folds := RunFolder(folder).read_summary().get("folds"):
        return [RunFolder(folder / run["run_dir"]) for run in folds[-1]["runs"]]
    if any(folder.glob("fold1_seed*")):
        raise InputError(f"the walk-forward in {folder} did not finish; name one of its folds' folders")
    return [RunFolder(folder)]
