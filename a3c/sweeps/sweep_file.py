"""Read a sweep file in wandb's format, and check it before any trial starts."""

import argparse
import logging
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from a3c.config import parse_overrides
from a3c.config.base import Float, Int, Section
from a3c.config.validation import validate
from a3c.errors import InputError
from a3c.sweeps.distributions import Parameter

logger = logging.getLogger("a3c")
_VARIABLE = r"([A-Z_][A-Z_0-9]*)=(.*)"
ParameterPath = tuple[str, ...]
"""The names from the top of `parameters` down to one parameter. A name may itself be dotted."""


class Metric(Section):
    name: str
    goal: Literal["minimize", "maximize"] = "minimize"
    target: Float | None = None
    impute: Literal["worst", "best", "latest"] = "worst"
    """What a Bayesian search takes as the score of a trial that was pruned or failed."""
    impute_while_running: Literal["false", False, "worst", "best", "latest"] = False

    @property
    def sign(self) -> int:
        """1 to maximise and -1 to minimise, so that a larger `sign * score` is always better."""
        return 1 if self.goal == "maximize" else -1


class EarlyTerminate(Section):
    type: Literal["hyperband"] | None = None
    min_iter: Int | None = Field(default=None, ge=1)
    max_iter: Int | None = Field(default=None, ge=1)
    s: Int | None = Field(default=None, ge=1)
    eta: Float = Field(default=3.0, gt=1)
    strict: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type is None:
            raise ValueError("needs type: hyperband")
        if self.min_iter is None and self.max_iter is None:
            raise ValueError("needs min_iter, or max_iter and s")
        if self.max_iter is not None and self.s is None and self.min_iter is None:
            raise ValueError("max_iter needs s, the number of brackets")
        return self


class Controller(Section):
    type: Literal["local", "cloud"]


class SweepFile(Section):
    method: Literal["grid", "random", "bayes"]
    parameters: dict[str, Any] = Field(min_length=1)
    metric: Metric = Metric(name="")
    early_terminate: EarlyTerminate = EarlyTerminate.model_construct()
    controller: Controller | None = None
    run_cap: Int | None = Field(default=None, ge=1)
    command: list[str] = Field(default_factory=list)
    program: str | None = None
    name: str | None = None
    description: str | None = None
    project: str | None = None
    entity: str | None = None


def checked_sweep(given: Mapping[str, Any], path: str) -> tuple[SweepFile, dict[ParameterPath, Parameter]]:
    """Check the values of a sweep file, and list its parameters. Errors begin with `path`."""
    values = {key: value for key, value in given.items() if value is not None}
    if unsupported := [key for key in values if key not in SweepFile.model_fields]:
        raise InputError(
            f"{path}: unsupported key {unsupported[0]!r}; the keys are {', '.join(SweepFile.model_fields)}"
        )
    sweep = validate(SweepFile, values, f"{path}: ")
    parameters = dict(_parameters(sweep.parameters, (), path))
    names = [".".join(parameter) for parameter in parameters]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path}: parameters.{repeated[0]} is given twice, dotted and nested")
    return sweep, parameters


def _parameters(specs: Mapping[str, Any], above: ParameterPath, path: str) -> Iterator[tuple[ParameterPath, Parameter]]:
    for name, spec in specs.items():
        here = (*above, str(name))
        where = f"{path}: parameters.{'.'.join(here)}: "
        if not isinstance(spec, dict):
            raise InputError(f"{where}write it as {{value: ...}}, {{values: [...]}} or {{min: ..., max: ...}}")
        if "parameters" not in spec:
            yield here, validate(Parameter, spec, where)
        elif others := [key for key in spec if key != "parameters"]:
            raise InputError(f"{where}{others[0]!r} cannot stand beside nested parameters")
        elif not isinstance(spec["parameters"], dict):
            raise InputError(f"{where}parameters must hold named parameters")
        else:
            yield from _parameters(spec["parameters"], here, path)


def read_command(command: list[str], path: str) -> tuple[str | None, dict[str, Any]]:
    """Return the `--config` and the `key=value` words that the sweep's command gives every trial."""
    words = [re.sub(r"\$\{envvar:(\w+)\}", lambda found: os.environ.get(found[1], found[1]), word) for word in command]
    variables = {found[1]: found[2] for word in words if (found := re.fullmatch(_VARIABLE, word))}
    if unset := [name for name, value in variables.items() if os.environ.get(name) != value]:
        logger.warning(
            "warning: %s: a local sweep starts no program, so it cannot set %s; set it before `a3c sweep`",
            path,
            ", ".join(unset),
        )
    # What comes before the first argument only starts the program, as in `OMP_NUM_THREADS=1 uv run main.py train`.
    program = next((at for at, word in enumerate(words) if re.fullmatch(r"\$\{program\}|[^=]*(\.py|\ba3c)", word)), 0)
    words = [word for word in words[program:] if not re.fullmatch(rf"\$\{{\w+\}}|{_VARIABLE}", word)]
    first = next((index for index, word in enumerate(words) if word.startswith("--") or "=" in word), len(words))
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--config")
    parser.add_argument("--json", action="store_true")
    try:
        known, rest = parser.parse_known_args([word for word in words[first:] if word != "train"])
        return known.config, parse_overrides(rest)
    except (argparse.ArgumentError, InputError) as error:
        raise InputError(f"{path}: command: {error}") from None
