"""`sweep.json` holds a sweep's config and trials. It is rewritten at each change, so that the sweep can continue."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from a3c.config import Config
from a3c.config.stored import FORMAT_VERSION, stored_config
from a3c.config.validation import differences, values_by_key
from a3c.tracking.files import write_atomically
from a3c.tracking.run_folder import reading_stored
from a3c.training.continuing import open_keys

STATE_FILE = "sweep.json"

Status = Literal["running", "interrupted", "finished", "pruned", "failed"]
_STANDING = {"finished": 0, "pruned": 1, "failed": 2, "running": 3, "interrupted": 3}


class Outcome(BaseModel):
    """How far a trial has come, and what it has scored."""

    status: Status = "interrupted"
    seed_scores: list[float] = Field(default_factory=list)
    brackets: dict[int, float] = Field(default_factory=dict)
    """The metric at each hyperband bracket that was reached, by how many times it had been logged."""
    env_steps: int = 0
    seconds: float = 0.0
    memory_mb: float | None = None
    error: str | None = None


class Trial(Outcome):
    number: int
    """Trials are numbered from 1."""
    point: dict[str, float]
    """The position of each searched parameter, which `Parameter.at` turns into its value."""
    values: dict[str, Any]
    """The value of each searched parameter at `point`."""
    deaths: int = 0
    """How many times the sweep's process died during this trial."""
    score: float | None = None
    """The mean of `seed_scores`."""
    imputed: float | None = None
    """What the search takes as the score of a pruned or failed trial, under `metric.impute`."""
    run_dirs: list[str] = Field(default_factory=list)
    """The name of each seed's run folder, within the sweep's folder."""

    @property
    def ended(self) -> bool:
        return self.status not in ("running", "interrupted")


class StoredConfig(BaseModel):
    """A config that trials start from, stored whole so that a later change of its file or the defaults misses it."""

    values: dict[str, Any]
    given: list[str]
    """The keys that the config set itself. For some of the others, each trial gets its algorithm's own default."""

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(values=config.model_dump(mode="json"), given=sorted(config.given_keys()))

    def read(self, version: int) -> Config:
        whole = stored_config(self.values, version)
        given = Config().updated({key: value for key, value in values_by_key(whole).items() if key in self.given})
        return given.updated({k: value for k, value in differences(given, whole).items() if k not in open_keys(given)})


class SweepState(BaseModel):
    format_version: int = FORMAT_VERSION
    began_in: int
    """The format of the release that began the sweep. Later trials follow that release's rules."""
    sweep_id: str
    """The name by which the sweep's trials know each other."""
    fingerprint: str
    """The `Plan.fingerprint` of the command that continues this sweep."""
    metric: tuple[str, int] | None = None
    """The metric's name and sign. Format 1 had them only in `results.csv`."""
    configs: list[StoredConfig] = Field(default_factory=list)
    """The configs of `Plan.bases`, in order. Formats 1 and 2 stored none, so `migration.py` recovers them."""
    trials: list[Trial] = Field(default_factory=list)

    def save(self, folder: Path) -> None:
        write_atomically(folder / STATE_FILE, f"{json.dumps(self.model_dump(), indent=1, default=str)}\n".encode())


def read_state(folder: Path) -> SweepState:
    with reading_stored(folder / STATE_FILE, "; give the sweep another run_dir") as (stored, version):
        return SweepState.model_validate({"began_in": version, "sweep_id": stored["fingerprint"]} | stored)


def run_folders(folder: Path, trials: Iterable[Trial]) -> list[Path]:
    return [folder / name for trial in trials for name in trial.run_dirs]


def ranked(trials: Iterable[Trial], sign: int) -> list[Trial]:
    """Sort the trials, best first. One that was stopped early ranks below all that went further, whatever its score."""

    def standing(trial: Trial) -> tuple[float, ...]:
        reached = len(trial.brackets) if trial.status == "pruned" else 0
        return _STANDING[trial.status], -reached, -sign * (trial.score or 0.0), trial.number

    return sorted(trials, key=standing)


def leaders(trials: Iterable[Trial], sign: int) -> list[Trial]:
    """Return the best trial and any that tie with it. The list is empty if no trial has a score."""
    scored = [(trial, trial.score) for trial in ranked(trials, sign) if trial.score is not None]
    return [trial for trial, score in scored if trial.status == scored[0][0].status and is_tie(score, scored[0][1])]


def is_tie(one: float, other: float) -> bool:
    """Return whether two scores differ only by rounding, as means of the same values in another order may."""
    return math.isclose(one, other, rel_tol=1e-9)
