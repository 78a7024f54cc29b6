"""Turn what the user names as an opponent into a player."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from a3c.agents.players import FunctionPlayer, PolicyPlayer, RandomPlayer
from a3c.agents.settings import RANDOM, names_a_function
from a3c.errors import InputError
from a3c.policy import stored_policy
from a3c.support.importing import import_callable
from a3c.tracking.checkpoints import load_for_acting
from a3c.vector.agents.game import Game
from a3c.vector.agents.lineups import Player
from a3c.vector.agents.roster import ROSTER_ENTRY, Roster

Opponent = str | os.PathLike[str] | Callable[..., Any]


def player_for(opponent: Opponent, game: Game, key: str) -> Player:
    """Return the player that `opponent` stands for in games like `game`. `key` is the setting to name in an error."""
    if opponent == RANDOM:
        return RandomPlayer(game.action_spaces)
    name = f"the opponent {name_of(opponent)}"
    if isinstance(opponent, str) and names_a_function(opponent):
        opponent = import_callable(opponent, key)
    if callable(opponent):
        return FunctionPlayer(opponent, name, game.action_spaces)
    if not isinstance(opponent, str | os.PathLike) or not (source := Path(opponent).expanduser()).exists():
        raise InputError(f"{key}: {opponent} is not {RANDOM}, a module:function, a run folder or a checkpoint")
    path, checkpoint = load_for_acting(source)
    if ROSTER_ENTRY not in checkpoint:
        raise InputError(f"{key}: {path} was not trained on a PettingZoo env")
    (roster := Roster.from_json(checkpoint[ROSTER_ENTRY])).require_fit(game, f"the opponent {path}")
    return PolicyPlayer.of(stored_policy(path, checkpoint), roster)


def name_of(opponent: Opponent) -> str:
    return getattr(opponent, "__name__", type(opponent).__name__) if callable(opponent) else str(opponent)
