"""A plan joins a sweep file with the command line. It says what is searched, and builds each trial's config."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from a3c.config import Config, load_config, shipped_configs
from a3c.config.stored import FORMAT_VERSION
from a3c.config.validation import is_within
from a3c.config.yaml_text import read_yaml
from a3c.errors import InputError
from a3c.sweeps.distributions import Parameter
from a3c.sweeps.state import Trial, run_folders
from a3c.sweeps.sweep_file import Metric, ParameterPath, SweepFile, checked_sweep, read_command
from a3c.sweeps.trials import CONFIG_PARAMETER, as_overrides, as_trial
from a3c.tracking.run_folder import RunFolder
from a3c.training.continuing import as_begun
from a3c.training.task import task_of, with_fitting_task
from a3c.training.task_parts import digest

if TYPE_CHECKING:
    from a3c.vector import EnvFactory

logger = logging.getLogger("a3c")
Point = dict[str, float]
"""Each searched parameter's position (see `Parameter.at`), by its dotted name."""


@dataclass(frozen=True)
class Plan:
    file: SweepFile
    parameters: dict[ParameterPath, Parameter]
    metric: Metric
    bases: dict[str | None, Config]
    """The configs that trials start from, by the value of the `config` parameter, or under None if there is none."""
    command_overrides: Mapping[str, Any]
    """The `key=value` words of the file's `command`. Parameters win over them."""
    overrides: Mapping[str, Any]
    """The `key=value` words of the command line. They win over parameters."""
    seeds: int
    fingerprint: str
    """A digest of what the user wrote. Neither a change of the defaults nor a retuned shipped config alters it."""
    env: "EnvFactory | None" = None
    """The factory of every trial's envs, if it takes the place of `env.id`."""
    sweep_id: str = ""
    """The name by which the sweep's trials know each other."""
    began_in: int = FORMAT_VERSION
    """The format of the release that began the sweep. Later trials follow that release's rules."""

    @cached_property
    def searched(self) -> dict[str, Parameter]:
        is_grid = self.file.method == "grid" and self.began_in > 1  # the grids of format 1 took the multiples of `q`
        varied = {".".join(path): item for path, item in self.parameters.items() if item.kind != "constant"}
        return {name: item.for_grid() if is_grid else item for name, item in varied.items()}

    @property
    def common_config(self) -> Config:
        """The config before any parameter is applied."""
        return next(iter(self.bases.values())).updated(self.command_overrides, self.overrides)

    @property
    def grid_size(self) -> int:
        return math.prod(len(grid_positions(parameter)) for parameter in self.searched.values())

    def values_at(self, point: Point) -> dict[str, Any]:
        return {name: parameter.at(point[name]) for name, parameter in self.searched.items()}

    def config_at(self, point: Point) -> Config:
        swept: dict[str, Any] = {}  # shaped as wandb would send it
        values = self.values_at(point)
        for path, parameter in self.parameters.items():
            target = swept
            for name in path[:-1]:
                target = target.setdefault(name, {})
            target[path[-1]] = values.get(".".join(path), parameter.value)
        base = self.bases[swept.get(CONFIG_PARAMETER)]
        return base.updated(self.command_overrides, as_overrides(swept), self.overrides)

    def run_config(self, trial: Trial, folder: Path, trials: Sequence[Trial], seed_index: int = 0) -> Config:
        """Build the config of one of the trial's seeds. `trials` are all those of the sweep in `folder`."""
        config = as_trial(self.config_at(trial.point), self.sweep_id)
        seed, name = config.seed + seed_index, f"trial-{trial.number:03}"
        run = RunFolder(folder.absolute() / (name if self.seeds == 1 else f"{name}-seed-{seed}"))
        project = {} if config.wandb.mode == "disabled" else self.file.model_dump(include={"project", "entity"})
        wandb = {"group": folder.resolve().name} | project | config.wandb.model_dump(exclude_none=True)
        if run.has_begun:  # it stays in its group, even if the folder has been renamed
            wandb = run.read_config().wandb.model_dump()
        config = config.updated({"seed": seed, "run_dir": run.path, "wandb": wandb})
        return as_begun(config, self.began_in, run_folders(folder, trials))

    def in_format(self, version: int) -> Self:
        """Read the sweep file as the release of that format did. In format 1, `strict` was false by default."""
        rule = self.file.early_terminate
        if version == 1 and "strict" not in rule.model_fields_set:
            rule = rule.model_copy(update={"strict": False})
        return replace(self, file=self.file.model_copy(update={"early_terminate": rule}), began_in=version)


def load_plan(
    sweep: Path | Mapping[str, Any],
    config: str | Config | None,
    overrides: Mapping[str, Any],
    seeds: int,
    env: "EnvFactory | None" = None,
) -> Plan:
    """Check a sweep file, or its values. `config` and `overrides` come from the caller, and win over the file."""
    path, values = (str(sweep), read_yaml(sweep)) if isinstance(sweep, Path) else ("the sweep", sweep)
    file, parameters = checked_sweep(values, path)
    command_config, command_overrides = read_command(file.command, path)
    pinned = [*overrides, *([CONFIG_PARAMETER] if config else [])]
    for key, parameter in list(parameters.items()):
        name = ".".join(key)
        if any(f"{name}.".startswith(f"{override}.") for override in pinned):
            del parameters[key]
            if parameter.kind != "constant":
                logger.warning("%s is set on the command line, so it is not searched", name)
        elif file.method == "grid" and parameter.probabilities:
            logger.warning("a grid tries every value, so the probabilities of %s are ignored", name)
        elif file.method == "grid" and not grid_positions(parameter.for_grid()):
            raise InputError(f"{path}: parameters.{name}: a grid needs values, or a whole or quantised min and max")

    sources = _config_sources(path, parameters.get((CONFIG_PARAMETER,)), config or command_config)
    bases = {name: each if isinstance(each, Config) else load_config(each) for name, each in sources.items()}
    common = next(iter(bases.values())).updated(command_overrides, overrides)
    metric = _metric_of(file, with_fitting_task(common), path)
    names = {".".join(key): item for key, item in parameters.items()}
    fingerprint = digest(
        [
            file.model_dump(include={"method", "early_terminate"}, exclude_unset=True),
            [metric.name, metric.goal, seeds],
            [(name, repr(item.model_dump(exclude_unset=True))) for name, item in names.items()],
            [source if _is_shipped(source) else bases[name].given("json") for name, source in sources.items()],
            [command_overrides, overrides],
        ]
    )[:8]
    plan = Plan(file, parameters, metric, bases, command_overrides, overrides, seeds, fingerprint, env)
    if env is None and common.env.id is None and common.task == "auto" and not names.keys() & {"env", "env.id", "task"}:
        raise InputError(f"{path} names no config to train: add `--config, NAME` to its command, or pass --config")
    for name, parameter in names.items():
        _require_known_key(path, common, name, parameter)
    if measures := [name for name in plan.searched if is_within(name, task_of(common).keys.of_score)]:
        logger.warning(
            "warning: %s changes what a score measures, so the first on the leaderboard may only have the easiest task",
            ", ".join(measures),
        )
    return plan


def grid_positions(parameter: Parameter) -> list[float]:
    """List the positions that a grid visits. There are none if the parameter's values cannot be listed."""
    if parameter.kind in ("constant", "categorical"):
        return list(range(max(len(parameter.values), 1)))
    span = parameter.max - parameter.min
    if parameter.kind == "int_uniform" and span < 1e6:
        return [(index + 0.5) / (span + 1) for index in range(int(span) + 1)]
    if parameter.kind == "q_uniform" and span / parameter.q < 1e6:
        q = parameter.q
        multiples = range(math.ceil(parameter.min / q - 1e-9), math.floor(parameter.max / q + 1e-9) + 1)
        return [(multiple * q - parameter.min) / (span or 1) for multiple in multiples]
    return []


def _config_sources(
    path: str, parameter: Parameter | None, source: str | Config | None
) -> Mapping[str | None, str | Config | None]:
    if parameter is None:
        return {None: source}
    names = parameter.values or [parameter.value]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{path}: parameters.{CONFIG_PARAMETER} must name config files, as a value or values")
    return {name: name for name in names}


def _is_shipped(source: str | Config | None) -> bool:
    return isinstance(source, str) and source in shipped_configs() and not Path(source).is_file()


def _metric_of(file: SweepFile, config: Config, path: str) -> Metric:
    metric, task = file.metric, task_of(config)
    if metric.impute_while_running in ("best", "latest"):
        logger.warning("metric.impute_while_running is ignored: a trial counts as the worst until it has ended")
    if not metric.name:
        return Metric(name=task.score_tag, goal="maximize")
    try:
        task.sweep_rules.check_metric(metric.name)
    except InputError as error:
        raise InputError(f"{path}: metric.name: {error}") from None
    if "goal" not in metric.model_fields_set:
        logger.warning("metric.goal is not given, so %s is minimised, as wandb would", metric.name)
    return metric


def _require_known_key(path: str, config: Config, name: str, parameter: Parameter) -> None:
    """Refuse an unknown key, which would fail every trial. A wrong value fails only its own trial, so it passes."""
    if name == "run_dir":
        raise InputError(f"{path}: parameters.run_dir: give run_dir=FOLDER on the command line instead")
    try:
        config.updated(as_overrides({name: parameter.at(0)}))
    except InputError as error:
        if str(error).startswith("unknown key"):
            raise InputError(f"{path}: parameters: {error}") from None
