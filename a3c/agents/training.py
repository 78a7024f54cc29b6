"""How a run with many agents trains: one algorithm for each policy, against a pool that grows with the run."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from a3c.agents.joint import JointAlgorithm, JointWorker
from a3c.agents.recipe import decide_for_agents
from a3c.algorithms.base import Algorithm
from a3c.config import Config
from a3c.errors import InputError
from a3c.policy import policy_as_saved
from a3c.runtime.learner import Learner
from a3c.runtime.worker import Worker
from a3c.support.streams import forgiving
from a3c.support.user_text import printable
from a3c.tracking.budget import Interval
from a3c.training.auto.recipe import Decision, Situation
from a3c.training.fingerprints import differences_in, fingerprint_in
from a3c.training.task_parts import BuildAlgorithm, BuildWorker, Training
from a3c.vector import Spaces
from a3c.vector.agents.batch import SET_POOL
from a3c.vector.calls import EnvCall

if TYPE_CHECKING:
    from a3c.agents.task import AgentsTask

_POOL_ENTRY = "pool"


class AgentsTraining(Training["AgentsTask"]):
    task: AgentsTask

    def decisions(self, situation: Situation) -> list[Decision]:
        return decide_for_agents(situation, self.task.roster, self.task.survey)

    def algorithm(self, config: Config, spaces: Spaces, build: BuildAlgorithm) -> Algorithm:
        first, *others = self.task.roster.roles
        members = {first.name: build(config, spaces, first.name)}
        if not others:
            return members[first.name]
        if not members[first.name].may_see_rewards:
            raise InputError(f"algo: {config.algo} can train only one policy, and these agents need {1 + len(others)}")
        for index, role in enumerate(others, 1):
            own = config.updated({"seed": (config.seed + index) % 2**32})  # equal weights would act alike for long
            members[role.name] = build(own, self.task.sources.of(role).probe(warn=True).spaces, role.name)
        return JointAlgorithm(members)

    def worker(self, algorithm: Algorithm, build: BuildWorker) -> Worker:
        roles, sources = self.task.roster.roles, self.task.sources
        members = algorithm.members if isinstance(algorithm, JointAlgorithm) else {roles[0].name: algorithm}
        workers = {role.name: build(members[role.name], sources.of(role)) for role in roles}
        latest = {name: worker.policy for name, worker in workers.items()}
        for role in roles:
            workers[role.name].source = sources.of(role, latest)
        return JointWorker(workers) if roles[1:] else workers[roles[0].name]

    def start(self, learner: Learner) -> None:
        self._send_pool(learner)
        for line in self.task.display.roster_in_words(self.task.roster) if self.config.log.console else ():
            print(printable(line), file=forgiving(sys.stderr), flush=True)

    def after_update(self, learner: Learner, has_crossed: Callable[[Interval], bool]) -> None:
        if self.task.pool and has_crossed(self.task.usual_interval):
            self.task.pool.add(policy_as_saved(self.config, learner.algorithm.policy), learner.counters.env_steps)
            self._send_pool(learner)

    def _send_pool(self, learner: Learner) -> None:
        if self.task.pool:
            call = EnvCall.of(SET_POOL, (self.task.pool.sparring_partners,), {})
            learner.transport.call_envs(call._replace(is_stored=False))

    def state_dict(self) -> dict[str, Any]:
        return {_POOL_ENTRY: self.task.pool.state_dict()} if self.task.pool else {}

    def restore(self, checkpoint: dict[str, Any], learner: Learner) -> None:
        if self.task.pool and _POOL_ENTRY in checkpoint:
            is_same_game = not differences_in(fingerprint_in(checkpoint), self.task.inputs.fingerprint())
            like = policy_as_saved(self.config, learner.algorithm.policy)
            self.task.pool.load_state_dict(checkpoint[_POOL_ENTRY], like, keeps_ratings=is_same_game)
