"""Choose `best.pt` by the task's validation, such as episodes on separate envs, or a backtest on later dates."""

import math

from a3c.errors import InputError
from a3c.policy import Policy, policy_as_saved, policy_of
from a3c.training.best.choosing import BestChoice
from a3c.training.best.file import Candidate, Score, candidate_of, name_of_way


class ChoiceByValidation(BestChoice):
    """Makes the policy with the highest validation score the best, if the task validates.

    An algorithm that may not see the true rewards, such as PEBBLE, has no best policy, so it is only measured.
    """

    _frozen: Policy | None = None
    _to_beat = -math.inf
    _best: tuple[Candidate, Score] | None = None

    def begin(self) -> None:
        if not (self._learner.algorithm.may_see_rewards and self._task.validation_interval):
            self.file.retire("this run chooses no best policy any more, so its latest weights are used")
            return
        current, model = self._enter_first_candidates(), self._config.model
        if model.network or model.encoder:  # the user's own layers may come with trained weights
            self._waiting = self._waiting or [current]
        self._score_waiting()

    def _score_waiting(self) -> None:
        while self._waiting:
            metrics, score = self._measure(self._policy_of(candidate := self._waiting[0]))
            if score is None:
                return
            del self._waiting[0]
            if candidate.is_start:
                self.file.note_start(score)
            if self._wins(score, metrics):
                self._set_best(candidate, score)

    def _policy_of(self, candidate: Candidate) -> Policy:
        config, network = self._config, self._learner.algorithm.policy
        policy = policy_of(config, candidate.network) if candidate.network else policy_as_saved(config, network)
        policy.network.load_state_dict(candidate.checkpoint["policy"])
        return policy

    def _set_best(self, candidate: Candidate, score: Score) -> None:
        self._best = candidate, score
        self.file.set_best(candidate, score)

    def validate(self) -> dict[str, float]:
        self._score_waiting()
        algorithm, env_steps = self._learner.algorithm, self._learner.counters.env_steps
        # One frozen copy is scored and kept, since workers that learn go on changing the model.
        # That copy is reused, because building a new one costs more than a validation.
        self._frozen = self._frozen or policy_as_saved(self._config, algorithm.policy)
        self._frozen.network.load_state_dict(algorithm.policy.state_dict())
        metrics, score = self._measure(self._frozen)
        if algorithm.may_see_rewards and score and not self._waiting and self._wins(score, metrics):
            self._set_best(candidate_of(self._task, self._frozen.network, env_steps), score)
        return metrics

    def _wins(self, score: Score, metrics: dict[str, float]) -> bool:
        """Remember `score`, and return whether no earlier one was better. Of equal scores, the later wins."""
        generous = _rank(score.value) + self._task.tie_margin(metrics)
        if generous < self._to_beat and self._task.has_changing_opponents:
            self._score_best_again()
        self._to_beat = max(self._to_beat, _rank(score.value))
        return generous >= self._to_beat

    def _score_best_again(self) -> None:
        """Have the best policy meet the opponents that its challenger met, since only then do their scores compare."""
        if self._best:
            policy = self._policy_of(self._best[0]).acting(self._best[1].greedy, 0)
            if metrics := self._task.validate(policy, self._learner.stop):
                self._to_beat = _rank(metrics[self._task.score_tag])

    def _measure(self, policy: Policy) -> tuple[dict[str, float], Score | None]:
        """Return the metrics and score of the better way of acting, or none if the run was stopped meanwhile."""
        task, tag, stop = self._task, self._task.score_tag, self._learner.stop
        ways = task.ways_of_acting if self._learner.algorithm.may_see_rewards else task.ways_of_acting[:1]
        results = {greedy: task.validate(policy.acting(greedy, 0), stop) for greedy in ways}
        if stop.is_set() and not all(results.values()):
            return {}, None
        for metrics in results.values():
            if not isinstance(metrics, dict) or tag not in metrics or not all("/" in name for name in metrics):
                raise InputError(
                    f"task: validate must return a dict of numbers by tags of the form group/name, with the "
                    f"score_tag {tag!r} among them; it returned {metrics!r}"
                )
        highest = max(_rank(metrics[tag]) for metrics in results.values())
        greedy = next(way for way, own in results.items() if _rank(own[tag]) + task.tie_margin(own) >= highest)
        by_way = {name_of_way(way): float(metrics[tag]) for way, metrics in results.items()}
        each = {f"{tag}_{name}": value for name, value in by_way.items()} if len(ways) > 1 else {}
        return {name: float(value) for name, value in results[greedy].items()} | each, Score(greedy, by_way)


def _rank(score: float) -> float:
    """NaN compares as false with everything, so it could never be beaten. It counts as the worst score."""
    return -math.inf if math.isnan(score) else score
