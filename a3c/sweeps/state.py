"""`sweep.json`: every trial so far, rewritten whole at each change so that a sweep can be continued."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from a3c.config.stored import FORMAT_VERSION
from a3c.errors import InputError
from a3c.sweeps.plan import Plan
from a3c.tracking.files import write_atomically

STATE_FILE = "sweep.json"

Status = Literal["running", "interrupted", "finished", "pruned", "failed"]
_STANDING = {"finished": 0, "pruned": 1, "failed": 2, "running": 3, "interrupted": 3}


class Trial(BaseModel):
    number: int
    """From 1."""
    point: dict[str, float]
    values: dict[str, Any]
    status: Status = "interrupted"
    deaths: int = 0
    """Times that the sweep's process died during this trial."""
    score: float | None = None
    """The mean of `seed_scores`."""
    seed_scores: list[float] = Field(default_factory=list)
    imputed: float | None = None
    """What the search takes as the score of a pruned or failed trial, under `metric.impute`."""
    brackets: dict[int, float] = Field(default_factory=dict)
    """The metric at each hyperband bracket that was reached, by how many times it had been logged."""
    env_steps: int = 0
    seconds: float = 0.0
    memory_mb: float | None = None
    run_dirs: list[str] = Field(default_factory=list)
    """Within the sweep's folder."""
    error: str | None = None

    @property
    def ended(self) -> bool:
        return self.status not in ("running", "interrupted")


class SweepState(BaseModel):
    format_version: int = FORMAT_VERSION
    """A sweep stays in the format that it began in."""
    fingerprint: str
    adapted_keys: list[list[str]] = Field(default_factory=list)
    metric: tuple[str, int] | None = None
    """Its name and sign. Format 1 had them only in `results.csv`."""
    trials: list[Trial] = Field(default_factory=list)

    def save(self, folder: Path) -> None:
        write_atomically(folder / STATE_FILE, f"{self.model_dump_json(indent=1)}\n".encode())


def read_state(folder: Path) -> SweepState:
    path = folder / STATE_FILE
    try:
        stored = json.loads(path.read_bytes())
        version = int(stored["format_version"])
        state = SweepState.model_validate(stored) if version <= FORMAT_VERSION else None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}); give the sweep another run_dir") from None
    if state is None:
        raise InputError(f"{path} has sweep format {version}, newer than this release's {FORMAT_VERSION}; upgrade a3c")
    return state


def load_state(folder: Path, plan: Plan) -> tuple[SweepState, Plan]:
    """Also the plan as that sweep understands it."""
    metric = plan.metric.name, plan.metric.sign
    if not (folder / STATE_FILE).exists():
        if any(folder.glob("trial-[0-9][0-9][0-9]*")):
            raise InputError(f"run_dir: {folder} holds trials but no {STATE_FILE}; choose another folder")
        return SweepState(fingerprint=plan.fingerprint, adapted_keys=plan.adapted_keys, metric=metric), plan
    state = read_state(folder)
    state.metric, version = metric, state.format_version
    plan = plan.in_format(version)
    if state.fingerprint != plan.fingerprint or (version > 1 and state.adapted_keys != plan.adapted_keys):
        raise InputError(
            f"run_dir: {folder} holds a sweep with another file, config, overrides or --seeds; choose another folder"
        )
    return state, plan


def ranked(trials: Iterable[Trial], sign: int) -> list[Trial]:
    """Best first. A trial that was stopped early ranks below all that went further, whatever its score."""

    def standing(trial: Trial) -> tuple[float, ...]:
        reached = len(trial.brackets) if trial.status == "pruned" else 0
        return _STANDING[trial.status], -reached, -sign * (trial.score or 0.0), trial.number

    return sorted(trials, key=standing)
