"""The task for a PettingZoo env, which ties together its survey, its roster, its training batches and its judge."""

from __future__ import annotations

import json
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from a3c.agents.display import AgentsDisplay
from a3c.agents.evaluating import evaluate_rule, evaluate_run
from a3c.agents.grouping import Group, roster_of
from a3c.agents.judge import USUAL_VALIDATIONS, Judge
from a3c.agents.opponents import player_for
from a3c.agents.players import PolicyPlayer
from a3c.agents.pool import Pool
from a3c.agents.settings import AgentsSettings
from a3c.agents.sources import Sources
from a3c.agents.survey import Survey, open_game, survey_of
from a3c.agents.tags import ERROR_TAG, SCORE_TAG
from a3c.agents.training import AgentsTraining
from a3c.config import Config
from a3c.config.base import IdleKeys
from a3c.errors import InputError
from a3c.policy import Policy
from a3c.tracking.budget import Budget, Interval
from a3c.tracking.files import write_atomically
from a3c.training.task import EvaluationRequest, Task
from a3c.training.task_parts import Inputs, KeyRules, PartOf
from a3c.vector import EnvFactory
from a3c.vector.agents.making import GameMaker
from a3c.vector.agents.roster import ROSTER_ENTRY, Roster

_ROSTER_FILE = "agents.json"
_TIE_ERRORS = 2 * math.sqrt(2)  # two standard errors of the difference of two scores


class AgentsKeys(KeyRules):
    task: AgentsTask
    takes_opponent = True
    of_evaluation = ("env", "agents.teams", "agents.opponent")
    of_score = ("env.id", "env.kwargs", "env.wrappers", "agents.teams", "agents.opponent")
    of_rescoring = ("eval",)

    def idle(self) -> IdleKeys:
        yield not self.task.roster.is_competitive, "agents.pool_size agents.pool_share", "the agents are one team"


class AgentsInputs(Inputs["AgentsTask"]):
    def policy_meaning(self) -> dict[str, Any]:
        """A shared policy knows its agents by their places in these lists."""
        return {"agents.policies": [list(role.agents) for role in self.task.roster.roles]}

    def checkpoint_facts(self) -> dict[str, Any]:
        return super().checkpoint_facts() | {ROSTER_ENTRY: self.task.roster.to_json()}

    def store(self, run_dir: Path) -> None:
        write_atomically(run_dir / _ROSTER_FILE, json.dumps({"teams": self.task.roster.teams}).encode())

    def adopt(self, run_dir: Path) -> None:
        """Keep the teams that the run found, since another sample of random play could suggest others."""
        if (path := run_dir / _ROSTER_FILE).is_file():
            self.task.set_up(list(map(tuple, json.loads(path.read_bytes())["teams"])))

    def gather(self) -> list[Path]:
        opponent = self.config.agents.opponent
        with ExitStack() as held:
            game = open_game(GameMaker.of(self.config.env), held)
            if opponent is not None:
                player_for(opponent, game, "agents.opponent")
        return [Path(opponent)] if opponent is not None and self.config.agents.is_path(opponent) else []


class AgentsTask(Task):
    """The task that `task: agents` names, which every run on a PettingZoo env gets."""

    Settings = AgentsSettings
    keys = PartOf(AgentsKeys)
    inputs = PartOf(AgentsInputs)
    display = PartOf(AgentsDisplay)
    training = PartOf(AgentsTraining)
    score_tag = SCORE_TAG
    survey: Survey
    roster: Roster
    sources: Sources
    _judge: Judge | None = None

    @classmethod
    def keys_read(cls, config: Config) -> set[str]:
        return {"env", "eval.every_steps", "eval.episodes", "eval.greedy", "eval.time_share"}

    @property
    def pool(self) -> Pool | None:
        """The opponents, if the task is open and its agents compete."""
        return self._judge.pool if self._judge else None

    @property
    def usual_interval(self) -> Interval:
        """How often the policy joins the pool, and by default is validated."""
        return Budget.of(self.config).part(self._judge.validations if self._judge else USUAL_VALIDATIONS)

    @property
    def validation_interval(self) -> Interval | None:
        return self.config.eval.every_steps or (self.usual_interval if self.config.eval.time_share else None)

    @property
    def ways_of_acting(self) -> tuple[bool, ...]:
        """Where rivals move at once, a predictable policy can be exploited, so sampled actions win a tie."""
        ways = super().ways_of_acting
        return ways[::-1] if self.pool and not self.survey.takes_turns else ways

    @property
    def has_changing_opponents(self) -> bool:
        """Where good play ends in a draw, beating a young pool earns a higher rating than holding a strong one."""
        return self.pool is not None

    def tie_margin(self, metrics: Mapping[str, float]) -> float:
        """A few games give a noisy score. The highest of many would mostly pick the luckiest policy."""
        return _TIE_ERRORS * metrics[ERROR_TAG]

    def open(self, env: EnvFactory | None = None, render: bool = False) -> None:
        if self.config.imitation.has_teacher:
            raise InputError("imitation: a teacher is cloned only in an env with one agent")
        self.survey, self._renders = survey_of(GameMaker.of(self.config.env, env)), render
        self.set_up()

    def set_up(self, found_teams: Sequence[Group] | None = None) -> None:
        """Draw up the roster, and prepare all that follows from it."""
        config, maker = self.config, self.survey.maker
        self.close()
        self.roster = roster = roster_of(config, self.survey, found_teams)
        self._judge = Judge(config, self.survey, roster, len(self.ways_of_acting))
        self.sources = Sources.of_run(
            config, maker.rendering() if self._renders else maker, roster, self._judge.opponent
        )
        self.source = self.sources.of(roster.roles[0])

    def validate(self, policy: Policy, stop: threading.Event) -> dict[str, float]:
        assert self._judge
        # The closing episodes of a run are played on its source, and should meet trained agents there.
        latest = {name: own.network for name, own in PolicyPlayer.of(policy, self.roster).policies.items()}
        self.source = self.sources.of(self.roster.roles[0], latest)
        return self._judge.validate(policy, stop)

    def conclude(self, policy: Policy, run_dir: Path, is_complete: bool, stop: threading.Event) -> dict[str, Any]:
        assert self._judge
        policies = {role.name: role.agents for role in self.roster.roles}
        facts: dict[str, Any] = {"policies": policies, "teams": self.roster.teams}
        if self.pool:
            facts["pool"] = [{"env_steps": each.env_steps, "rating": each.rating} for each in self.pool.selves]
        if is_complete and self.validation_interval:
            facts |= self._judge.conclude(policy, stop)
        return {ROSTER_ENTRY: facts}

    def evaluate(self, policy: Policy, checkpoint: Path, request: EvaluationRequest) -> dict[str, Any]:
        if request.data is not None:
            self.inputs.data_key()
        return evaluate_run(self.config, policy, checkpoint, request)

    def evaluate_function(self, function: Callable[..., Any], name: str, request: EvaluationRequest) -> dict[str, Any]:
        if request.data is not None:
            self.inputs.data_key()
        return evaluate_rule(self.config, function, name, request)

    def close(self) -> None:
        if self._judge:
            self._judge.close()
