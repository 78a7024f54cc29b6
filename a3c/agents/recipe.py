"""What `algo=auto` chooses for many agents."""

from collections.abc import Iterator
from dataclasses import replace

from a3c.agents.survey import Survey
from a3c.models.board_moves import find_board
from a3c.training.auto.choosing import with_recipe
from a3c.training.auto.discount import USUAL_HORIZON
from a3c.training.auto.on_policy import affordable_steps
from a3c.training.auto.recipe import Decision, Situation, about, power_of_two
from a3c.vector.agents.roster import Roster
from a3c.vector.spaces import has_grid, has_image

_WIDTH, _GRID_FILTERS, _EPOCHS, _DISCRETE_LR = 128, 32, 4, 2e-3
_MOVE_FILTERS, _MOST_WINDOW_INPUTS = 32, 30_000
_UPDATES_A_RUN, _SMALLEST_BATCH, _LARGEST_BATCH, _MINIBATCH = 500, 512, 4096, 256
_FEWEST_STEPS, _MOST_STEPS, _MOST_ENVS = 8, 128, 128
_SHORTEST_HORIZON, _HORIZON_A_MOVE, _TRACES_A_HORIZON, _LEAST_LAMBDA = 10, 0.4, 5, 0.7
_SHORTEST_DUEL, _GAMES_A_HORIZON, _TRACES_A_GAME, _MOST_LAMBDA = 10, 2, 3, 0.95
_ENTROPY_A_GAME, _ENTROPY_A_DUEL = 1.2, 3.0
"""The first weight of the entropy bonus, times the moves of an agent in a game."""
_LEAST_ENTROPY, _MOST_ENTROPY, _FINAL_SHARE = 0.01, 0.3, 0.4


def decide_for_agents(situation: Situation, roster: Roster, survey: Survey) -> list[Decision]:
    if situation.earlier:
        return with_recipe(situation, situation.earlier.algo, "it trained the weights of init_from")
    # The study takes the other agents' moves, which no observation predicts, for signs of a hidden state.
    situation = replace(situation, study=situation.study._replace(memory=None))
    moves, own = survey.moves_a_game / len(survey.spaces), list[Decision]()
    if not has_image(situation.probe.spaces.observation):
        own += [_choose_model(situation), *_choose_batch(situation, moves), *_choose_credit(situation, roster, moves)]
        own += _choose_move_scores(situation, roster)
    if roster.is_competitive and not situation.is_continuous:
        own.append(_choose_entropy(moves, _ENTROPY_A_DUEL if _is_duel(situation, roster) else _ENTROPY_A_GAME))
    return with_recipe(situation, "ppo", "the other agents keep changing, so a replay buffer would go out of date", own)


def _choose_model(situation: Situation) -> Decision:
    if has_grid(situation.probe.spaces.observation):
        convolved = {"model.grid_filters": _GRID_FILTERS, "model.hidden": [_WIDTH]}
        return Decision(convolved, "a board with several players has many patterns to learn")
    model: dict[str, object] = {"model.hidden": [_WIDTH, _WIDTH], "model.activation": "relu"}
    steps = {"ppo.epochs": _EPOCHS} | ({} if situation.is_continuous else {"optim.lr": _DISCRETE_LR})
    return Decision(model | steps, "a game with several players has many positions to learn")


def _choose_move_scores(situation: Situation, roster: Roster) -> Iterator[Decision]:
    """An agent that walks on a grid may have as many actions as it has columns, but board games have masks."""
    boards = [role.spaces.masked and find_board(role.spaces.observation, role.spaces.action) for role in roster.roles]
    if (
        situation.given.get("model.grid_filters") == 0
        or situation.config.model.encoder
        or situation.config.model.network
    ):
        return
    if all(board and board.window_inputs <= _MOST_WINDOW_INPUTS for board in boards):
        reason = "the actions name places on the board, so what is learned about one place holds for all"
        yield Decision({"model.move_filters": _MOVE_FILTERS}, reason)


def _choose_batch(situation: Situation, moves: float) -> Iterator[Decision]:
    """Take many games and short rollouts, since each opponent moves in all its games with one forward pass."""
    if situation.is_recurrent or situation.given.keys() & {"rollout.batch", "rollout.steps", "workers.envs"}:
        return
    steps = affordable_steps(situation, _EPOCHS)
    batch = int(power_of_two(steps / _UPDATES_A_RUN, _SMALLEST_BATCH, _LARGEST_BATCH))
    length = int(power_of_two(moves, max(_FEWEST_STEPS, batch // _MOST_ENVS), _MOST_STEPS))
    envs = max(batch // length, int(power_of_two(situation.workers(situation.cores), 1, _MOST_ENVS)))
    values = {"workers.envs": envs, "rollout.steps": length, "ppo.minibatches": max(batch // _MINIBATCH, 4)}
    yield Decision(values, f"the budget allows {about(steps)} steps, and the workers share these agents' games")


def _is_duel(situation: Situation, roster: Roster) -> bool:
    """Return whether rivals play for one result, as in a board game, and not for rewards along the way."""
    return roster.is_competitive and (situation.study.pays_at_the_end or situation.study.is_sparse)


def _choose_credit(situation: Situation, roster: Roster, moves: float) -> Iterator[Decision]:
    """The other agents' moves add noise to a return, so it is kept short and the critic is relied on."""
    if _is_duel(situation, roster):
        horizon = _GAMES_A_HORIZON * max(moves, _SHORTEST_DUEL)
        trace = min(max(1 - _TRACES_A_GAME / moves, _LEAST_LAMBDA), _MOST_LAMBDA)
        values = {"loss.gamma": round(1 - 1 / horizon, 4), "loss.gae_lambda": round(trace, 2)}
        yield Decision(values, "a quick win is the surest, and the critic has less noise than a game's result")
    elif not ((study := situation.study).pays_at_the_end or study.is_sparse or study.takes_rewards_back):
        horizon = min(max(_HORIZON_A_MOVE * moves, _SHORTEST_HORIZON), USUAL_HORIZON)
        sees_all = all(role.state_size for role in roster.roles)  # only then can the critic be trusted so far
        trace = max(1 - _TRACES_A_HORIZON / horizon, 0 if sees_all else _LEAST_LAMBDA)
        values = {"loss.gamma": round(1 - 1 / horizon, 3), "loss.gae_lambda": round(trace, 2)}
        yield Decision(values, "rewards come throughout a game, and later ones owe more and more to the other agents")


def _choose_entropy(moves: float, a_game: float) -> Decision:
    """Self-play that stops exploring meets too few positions. The fewer the moves, the more noise each can bear."""
    first = min(max(a_game / moves, _LEAST_ENTROPY), _MOST_ENTROPY)
    values = {"loss.entropy_coef": round(first, 2), "loss.entropy_final": round(first * _FINAL_SHARE, 3)}
    reason = f"self-play must keep exploring, and an agent has {moves:,.1f} moves a game on average"
    return Decision(values | {"loss.entropy_schedule": "linear"}, reason)
