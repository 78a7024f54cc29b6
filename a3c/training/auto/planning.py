"""Turn a config that leaves the algorithm open into a plan: study the env, decide, and keep a record of both."""

from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from a3c.config import Config, load_config
from a3c.config.paths import input_paths
from a3c.config.stored import POLICY_KEYS
from a3c.errors import InputError
from a3c.support.resources import usable_cores
from a3c.tracking.budget import Budget
from a3c.tracking.checkpoints import config_in, load_for_acting
from a3c.tracking.run_folder import RunFolder
from a3c.training.auto.choosing import decide
from a3c.training.auto.recipe import Decision, Situation
from a3c.training.auto.study import Study, study_env
from a3c.training.continuing import adapted_keys
from a3c.training.playing import ShouldContinue
from a3c.training.task import opened_task, task_of
from a3c.training.task_parts import Fingerprint, digest
from a3c.vector import EnvFactory

_SHARE_FOR_PLAY, _FEWEST_SECONDS, _MOST_SECONDS = 0.03, 1.0, 10.0
_MOST_SHARE_CHARGED = 0.1  # a run of a few seconds must still train


class Plan(NamedTuple):
    """What `algo=auto` decided, and what it measured for that."""

    decisions: list[Decision]
    study: Study | None = None
    studied: Fingerprint | None = None
    """The fingerprint of the env that was studied."""
    seconds: float = 0.0
    """The time of the study that counts towards `total_minutes`."""

    @property
    def values(self) -> dict[str, Any]:
        return {key: value for decision in self.decisions for key, value in decision.values.items()}

    @property
    def defaults(self) -> dict[str, Any]:
        """The values that join the algorithm's own defaults, where other keys can follow them."""
        adapted = adapted_keys()
        return {key: value for key, value in self.values.items() if key in adapted}

    def applied_to(self, config: Config) -> Config:
        """Return `config` with the values that must be known before the env is opened or the algorithm is built."""
        defaults = self.defaults
        return config.updated({key: value for key, value in self.values.items() if key not in defaults})

    def origins(self) -> dict[str, str]:
        return {key: f"algo=auto: {reason}" for values, reason in self.decisions for key in values}

    def lines(self) -> list[str]:
        return ["algo=auto chose:", *(f"  {decision}" for decision in self.decisions)]

    def record(self) -> dict[str, Any]:
        """Return what the run stores as its `choices.json`."""
        decisions = [decision._asdict() for decision in self.decisions]
        return {"study": self.study and self.study._asdict(), "studied": self.studied, "decisions": decisions}


def make_plan(
    config: Config,
    env: EnvFactory | None,
    siblings: Iterable[Path] = (),
    should_continue: ShouldContinue = lambda: True,
) -> Plan:
    """Plan a run. The study of any of `siblings` on the same env is used again, so that noise cannot set them apart."""
    if not (keys := task_of(config).keys).adapts_defaults:
        usual = load_config(keys.usual_config).algo
        return Plan([Decision({"algo": usual}, "it is the usual one for this task, which has settings of its own")])
    if config.defaults == "fixed":
        raise InputError("algo: auto chooses settings, which defaults: fixed forbids; set defaults=adapted")
    budget = Budget.of(config)
    with closing(opened_task(config.updated(input_paths(config)), env)) as task:
        source, probe = task.source, task.source.probe()
        studied = task.inputs.fingerprint() | {"native": digest([config.env.native, config.compiled])}
        seconds = 0.0
        if (study := _earlier_study(studied, siblings)) is None:
            allowed = min(max(_SHARE_FOR_PLAY * budget.seconds, _FEWEST_SECONDS), _MOST_SECONDS)
            study = study_env(config, source, probe, allowed, should_continue)
            seconds = min(study.seconds, _MOST_SHARE_CHARGED * budget.seconds) if budget.is_timed else 0.0
    situation = Situation(config, probe, study, usable_cores(), source.has_lives, _config_of_first_weights(config))
    return Plan(task.training.decisions(situation) or decide(situation), study, studied, seconds)


def _config_of_first_weights(config: Config) -> Config | None:
    if config.init_from is None:
        return None
    return config_in(load_for_acting(Path(config.init_from).expanduser())[1], POLICY_KEYS)


def _earlier_study(studied: Fingerprint, runs: Iterable[Path]) -> Study | None:
    for folder in map(RunFolder, runs):
        with suppress(InputError, TypeError):  # another release may have measured other things
            if (record := folder.read_choices()).get("studied") == studied:
                return Study(**record["study"])
    return None
