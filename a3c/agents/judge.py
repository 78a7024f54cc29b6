"""Judge the agents during and after training: a team by its mean return, and rivals by their rating."""

import logging
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from a3c.agents.figures import OUTCOMES, figures_of, is_clearly_better, standard_error
from a3c.agents.matches import Allowance, Arena, Match
from a3c.agents.opponents import player_for
from a3c.agents.players import PolicyPlayer, RandomPlayer
from a3c.agents.pool import Pool
from a3c.agents.settings import RANDOM
from a3c.agents.survey import Survey
from a3c.agents.tags import ERROR_TAG, RATING_TAG, REWARD_TAG, SCORE_TAG
from a3c.config import Config
from a3c.errors import TIME_LIMIT_ADVICE, InputError
from a3c.policy import Policy
from a3c.runtime.local.orphans import InlineEnvsGuard
from a3c.tracking.budget import Budget
from a3c.training.playing import CONCLUSION_SEED, VALIDATION_SEED
from a3c.vector.agents.lineups import Player
from a3c.vector.agents.roster import Roster

logger = logging.getLogger("a3c")
USUAL_VALIDATIONS, _FEWEST_VALIDATIONS = 20, 4
_MOST_MATCHES, _LONGEST_GAME = 500, 10_000
_CONCLUSION_SHARE, _CONCLUSION_MOVES, _CONCLUSION_SECONDS = 0.1, 2000, 1.0
"""Each series of the conclusion may take this part of `eval.time_share`, or in a short run these moves or seconds."""


class Judge:
    """Plays the run's policy in envs of its own. `ways` is the number of ways of acting that each validation tries."""

    def __init__(self, config: Config, survey: Survey, roster: Roster, ways: int) -> None:
        settings, maker = config.agents, survey.maker
        if settings.opponent is not None and not roster.is_competitive:
            raise InputError("agents.opponent: the agents are all one team; if they compete, set agents.teams")
        self._settings, self._budget, self._roster = config.eval, Budget.of(config), roster
        self.validations = self._affordable_validations(survey, ways)
        """The number of times that the policy joins the pool, and is validated unless `eval.every_steps` is set."""
        self._share_of_a_series = config.eval.time_share / (self.validations * ways)
        self._guard: InlineEnvsGuard | None = None
        self._warns_of_long_games = maker.limit > _LONGEST_GAME
        self._random = RandomPlayer({agent: role.spaces.action for agent, role in roster.role_of.items()})
        with ExitStack() as held:
            limited = replace(maker, limit=min(maker.limit, _LONGEST_GAME))
            self._arena = held.enter_context(closing(Arena(limited, roster.teams)))
            named = settings.opponent
            self.opponent = None if named is None else player_for(named, self._arena.first_game, "agents.opponent")
            self._held = held.pop_all()
        self.pool: Pool | None = None
        """The opponents of agents that compete."""
        if roster.is_competitive:
            self.pool = Pool(roster, settings.pool_size, survey.stake(roster.teams), self._random, self.opponent)

    def _affordable_validations(self, survey: Survey, ways: int) -> int:
        """Validate less often where games are so long that `eval.episodes` matches would overrun the share of time."""
        if self._settings.every_steps or not self._settings.time_share:
            return USUAL_VALIDATIONS
        match = self._budget.progress(survey.moves_a_game, survey.seconds_a_game * len(self._roster.teams))
        affordable = int(self._settings.time_share / (match * self._settings.episodes * ways))
        return min(max(affordable, _FEWEST_VALIDATIONS), USUAL_VALIDATIONS)

    def validate(self, policy: Policy, stop: threading.Event) -> dict[str, float]:
        """Return the policy's metrics, or none if the run was stopped."""
        series = partial(self._series, seed=VALIDATION_SEED, share=self._share_of_a_series, stop=stop)
        if self.pool is None:
            if not (matches := series(player := PolicyPlayer.of(policy, self._roster), [player])):
                return {}
            rewards = [match.reward for match in matches]
            return {SCORE_TAG: fmean(rewards), ERROR_TAG: standard_error(rewards)} | self._rewards(matches, REWARD_TAG)
        if not (result := self.pool.rate(policy, series)):
            return {}
        rating, played = result
        metrics = {SCORE_TAG: rating.value, ERROR_TAG: rating.error, RATING_TAG: rating.value}
        for name, opponent in ((RANDOM, self.pool.random), ("opponent", self.pool.opponent)):
            if opponent and (matches := played[opponent]):
                figures = figures_of(matches, self._roster.teams)
                metrics |= {f"eval/{each}_against_{name}": figures[each] / figures["games"] for each in OUTCOMES}
                metrics |= self._rewards(matches, f"eval/reward_against_{name}")
        return metrics

    def _rewards(self, matches: Sequence[Match], tag: str) -> dict[str, float]:
        """Return the mean reward under `tag`, and that of each of several policies under `tag/policy`."""
        figures, roles = figures_of(matches, self._roster.teams), self._roster.roles
        metrics, returns = {tag: figures["mean_reward"]}, figures["returns"]
        for role in roles if len(roles) > 1 else ():
            if own := [returns[agent] for agent in role.agents if agent in returns]:
                metrics[f"{tag}/{role.name}"] = fmean(own)
        return metrics

    def conclude(self, policy: Policy, stop: threading.Event) -> dict[str, Any]:
        """Play the best policy on starts that no validation has seen, and return what the summary says of that."""
        least = self._budget.progress(_CONCLUSION_MOVES, _CONCLUSION_SECONDS)
        share = max(self._settings.time_share * _CONCLUSION_SHARE, least)
        series = partial(self._series, seed=CONCLUSION_SEED, share=share, stop=stop)
        player, roles = PolicyPlayer.of(policy, self._roster), self._roster.roles
        played = {RANDOM if self.pool else "team": (named := series(player, [self._random]))}
        if not self.pool:
            played["random_team"] = series(self._random, [self._random])
        elif self.opponent:
            played["opponent"] = series(player, [self.opponent])
        facts: dict[str, Any] = {
            "results": {name: figures_of(matches, self._roster.teams) for name, matches in played.items() if matches}
        }
        if len(roles) == 1 and len(roles[0].agents) > 1:
            facts["needs_agent"] = is_clearly_better(named, series(player.unnamed(), [self._random]))
        return facts

    def _series(
        self, player: Player, opponents: Sequence[Player], *, seed: int, share: float, stop: threading.Event
    ) -> list[Match]:
        episodes = self._settings.episodes
        if self._settings.every_steps:
            allowance = Allowance(episodes)
        else:
            allowance = Allowance(max(_MOST_MATCHES, episodes), episodes, share, self._budget)
        self._guard = self._guard or InlineEnvsGuard()
        with self._guard.marking():
            matches = self._arena.series(player, opponents, seed, allowance, lambda: not stop.is_set())
        if self._warns_of_long_games and any(game.is_cut_short for match in matches for game in match.games):
            self._warns_of_long_games = False
            logger.warning("warning: a game was cut short after %d moves. %s", _LONGEST_GAME, TIME_LIMIT_ADVICE)
        return matches

    def close(self) -> None:
        guard, self._guard = self._guard, None
        with closing(guard) if guard else ExitStack():
            self._held.close()
