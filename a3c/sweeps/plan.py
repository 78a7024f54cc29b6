"""A sweep file joined with the command line: what is searched, and the config that each point stands for."""

import hashlib
import json
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from a3c.config import Config, load_config, shipped_configs
from a3c.config.stored import FORMAT_VERSION
from a3c.config.validation import is_within
from a3c.errors import InputError
from a3c.sweeps.distributions import Parameter
from a3c.sweeps.sweep_file import Metric, ParameterPath, SweepFile, read_command, read_sweep_file
from a3c.sweeps.trials import CONFIG_PARAMETER, as_overrides, layered
from a3c.training.continuing import open_keys
from a3c.training.task import task_of

logger = logging.getLogger("a3c")
_FORMAT_1_CONFIGS = Path(__file__).with_name("format_1_configs")
Point = dict[str, float]
"""Each searched parameter's position (see `Parameter.at`), by its dotted name."""


@dataclass(frozen=True)
class Plan:
    file: SweepFile
    parameters: dict[ParameterPath, Parameter]
    metric: Metric
    bases: dict[str | None, Config]
    """By the value of the `config` parameter, or under None if there is none."""
    command_overrides: Mapping[str, Any]
    overrides: Mapping[str, Any]
    seeds: int
    format_version: int = FORMAT_VERSION

    @property
    def is_format_1(self) -> bool:
        return self.format_version == 1

    @cached_property
    def searched(self) -> dict[str, Parameter]:
        is_grid = self.file.method == "grid" and not self.is_format_1  # whose grids took the multiples of `q`
        varied = {".".join(path): item for path, item in self.parameters.items() if item.kind != "constant"}
        return {name: item.for_grid() if is_grid else item for name, item in varied.items()}

    @property
    def common_config(self) -> Config:
        """The config before any parameter is applied."""
        return layered(next(iter(self.bases.values())), self.command_overrides, self.overrides)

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
        return layered(base, self.command_overrides, as_overrides(swept), self.overrides)

    def in_format(self, version: int) -> Self:
        """A sweep that began in format 1 goes on with the defaults, and the shipped configs, that it began with."""
        if version > 1:
            return replace(self, format_version=version)
        retuned = [(load_config(shipped_configs()[file.stem]), file) for file in _FORMAT_1_CONFIGS.glob("*.yaml")]
        bases = {
            name: next((load_config(file) for latest, file in retuned if base == latest), base)
            for name, base in self.bases.items()
        }
        bases = {name: base.updated({"defaults": "fixed"}) for name, base in bases.items()}
        rule = self.file.early_terminate
        rule = rule if "strict" in rule.model_fields_set else rule.model_copy(update={"strict": False})
        return replace(self, file=self.file.model_copy(update={"early_terminate": rule}), bases=bases, format_version=1)

    @property
    def adapted_keys(self) -> list[list[str]]:
        """For each base, those that a trial may choose for itself. The fingerprint cannot tell them from others."""
        later = {"model.normalize_images"} if self.format_version < 3 else set()
        return [sorted(open_keys(base) - later) for base in self.bases.values()]

    @property
    def fingerprint(self) -> str:
        """Equal for two plans whose trials can share a leaderboard."""
        search = self.file.model_dump(include={"method", "early_terminate"}, exclude_defaults=True)
        if self.is_format_1:  # in which `strict` was false by default
            rule = search.pop("early_terminate", {})
            rule |= {} if rule.pop("strict", True) is False else {"strict": True}
            search |= {"early_terminate": rule} if rule else {}
        definition = [
            search,
            [self.metric.name, self.metric.goal, self.seeds],
            {".".join(path): item.model_dump(exclude_unset=True) for path, item in self.parameters.items()},
            list(map(self._changed_values, self.bases.values())),
            self.command_overrides,
            sorted(self.overrides.items()),
        ]
        return hashlib.sha256(json.dumps(definition, default=str).encode()).hexdigest()[:8]

    def _changed_values(self, base: Config) -> dict[str, Any]:
        if self.format_version < 3 and base.eval.greedy is True:  # which was the default
            base = base.updated({"eval.greedy": "auto"})
        return base.model_dump(mode="json", exclude_defaults=True, exclude={"defaults"})


def load_plan(path: Path, config: str | None, overrides: Mapping[str, Any], seeds: int) -> Plan:
    """`config` and `overrides` come from the command line, and win over the file."""
    file, parameters = read_sweep_file(path)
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

    bases = _load_bases(path, parameters.get((CONFIG_PARAMETER,)), config or command_config)
    common = layered(next(iter(bases.values())), command_overrides, overrides)
    plan = Plan(file, parameters, _metric_of(file, common, path), bases, command_overrides, overrides, seeds)
    names = {".".join(key): parameter for key, parameter in parameters.items()}
    if common.env.id is None and not names.keys() & {"env", "env.id"}:
        raise InputError(f"{path} names no config to train: add `--config, NAME` to its command, or pass --config")
    for name, parameter in names.items():
        _require_known_key(path, common, name, parameter)
    if measures := [name for name in plan.searched if is_within(name, task_of(common).score_keys)]:
        logger.warning(
            "warning: %s changes what a score measures, so the first on the leaderboard may only have the easiest task",
            ", ".join(measures),
        )
    return plan


def grid_positions(parameter: Parameter) -> list[float]:
    """Empty for a parameter whose values cannot be listed."""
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


def _load_bases(path: Path, parameter: Parameter | None, source: str | None) -> dict[str | None, Config]:
    if parameter is None:
        return {None: load_config(source)}
    names = parameter.values or [parameter.value]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{path}: parameters.{CONFIG_PARAMETER} must name config files, as a value or values")
    return {name: load_config(name) for name in names}


def _metric_of(file: SweepFile, config: Config, path: Path) -> Metric:
    metric, task = file.metric, task_of(config)
    if metric.impute_while_running in ("best", "latest"):
        logger.warning("metric.impute_while_running is ignored: a trial counts as the worst until it has ended")
    if not metric.name:
        return Metric(name=task.score_tag, goal="maximize")
    try:
        task.check_sweep_metric(metric.name)
    except InputError as error:
        raise InputError(f"{path}: metric.name: {error}") from None
    if "goal" not in metric.model_fields_set:
        logger.warning("metric.goal is not given, so %s is minimised, as wandb would", metric.name)
    return metric


def _require_known_key(path: Path, config: Config, name: str, parameter: Parameter) -> None:
    """A wrong name would fail every trial. A wrong value fails only its own, so that is left to the trial."""
    if name == "run_dir":
        raise InputError(f"{path}: parameters.run_dir: give run_dir=FOLDER on the command line instead")
    try:
        config.updated(as_overrides({name: parameter.at(0)}))
    except InputError as error:
        if str(error).startswith("unknown key"):
            raise InputError(f"{path}: parameters: {error}") from None
