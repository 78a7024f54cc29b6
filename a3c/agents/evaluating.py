"""`a3c.evaluate` for a run with many agents, or a function that plays them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from a3c.agents.figures import figures_of
from a3c.agents.grouping import Group, teams_of, teams_shown_by
from a3c.agents.matches import Allowance, Arena
from a3c.agents.opponents import name_of, player_for
from a3c.agents.players import FunctionPlayer, PolicyPlayer
from a3c.agents.settings import RANDOM
from a3c.agents.survey import survey_of
from a3c.config import Config
from a3c.errors import InputError
from a3c.policy import Policy
from a3c.runtime.local.orphans import InlineEnvsGuard
from a3c.tracking.checkpoints import load_checkpoint
from a3c.training.playing import MAX_EPISODE_STEPS, ShouldContinue, open_video
from a3c.training.task import EvaluationRequest
from a3c.training.window import FrameWindow, needing_a_window
from a3c.vector.agents.game import Game
from a3c.vector.agents.lineups import Player
from a3c.vector.agents.making import GameMaker
from a3c.vector.agents.roster import ROSTER_ENTRY, Roster
from a3c.vector.batch import NO_FRAMES


def evaluate_run(config: Config, policy: Policy, checkpoint: Path, request: EvaluationRequest) -> dict[str, Any]:
    roster = Roster.from_json(load_checkpoint(checkpoint)[ROSTER_ENTRY])

    def player_of(game: Game) -> Player:
        roster.require_fit(game, str(checkpoint))
        return PolicyPlayer.of(policy, roster)

    return _evaluate(config, teams_of(config, list(roster.role_of), lambda: roster.teams), player_of, request)


def evaluate_rule(
    config: Config, function: Callable[..., Any], name: str, request: EvaluationRequest
) -> dict[str, Any]:
    survey = survey_of(GameMaker.of(config.env, request.env))
    teams = teams_of(config, list(survey.spaces), partial(teams_shown_by, survey))
    return _evaluate(config, teams, lambda game: FunctionPlayer(function, name, game.action_spaces), request)


def _evaluate(
    config: Config, teams: Sequence[Group], player_of: Callable[[Game], Player], request: EvaluationRequest
) -> dict[str, Any]:
    """Play `request.episodes` games from each team's side, and return their figures."""
    if request.opponent is not None and len(teams) == 1:
        raise InputError("opponent: the agents are all one team; if they compete, set agents.teams")
    named = next(each for each in (request.opponent, config.agents.opponent, RANDOM) if each is not None)
    maker = GameMaker.of(config.env, request.env)
    maker = replace(maker, limit=min(maker.limit, request.max_steps or MAX_EPISODE_STEPS))
    with closing(InlineEnvsGuard()) as guard, guard.marking(), closing(Arena(maker, teams)) as arena:
        player, opponent = player_of(arena.first_game), player_for(named, arena.first_game, "opponent")
        if request.video is not None:
            with closing(Arena(maker.rendering(), teams, 1)) as filmed:
                _film(filmed, player, opponent, request)
        with _watched(maker, teams, config) if request.window else nullcontext((arena, lambda: True)) as (used, show):
            matches = used.series(player, [opponent], request.seed, Allowance(request.episodes), show)
    figures = figures_of(matches, teams) | {"max_steps": maker.limit, "rewards": [match.reward for match in matches]}
    return figures | ({"opponent": name_of(named)} if len(teams) > 1 else {})


@contextmanager
def _watched(maker: GameMaker, teams: Sequence[Group], config: Config) -> Iterator[tuple[Arena, ShouldContinue]]:
    """Give an arena of one game at a time, and a function that shows that game in a window."""
    with needing_a_window(), closing(Arena(maker.rendering(), teams, 1)) as arena:
        env = arena.first_game.env
        with closing(FrameWindow(config.env.id, getattr(env, "metadata", {}))) as window:
            yield arena, lambda: window.show(env.render())


def _film(arena: Arena, player: Player, opponent: Player, request: EvaluationRequest) -> None:
    """Record one match, with a frame before each move and one at its end."""
    with closing(open_video(Path(request.video or ""))) as writer:

        def add_frame() -> bool:
            if not isinstance(frame := arena.first_game.env.render(), np.ndarray):
                raise InputError(NO_FRAMES)
            writer.append_data(frame)
            return True

        arena.series(player, [opponent], request.seed, Allowance(1), add_frame)
        add_frame()
