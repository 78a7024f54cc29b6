"""Draw up a run's roster from the survey of its env and the `agents.*` keys."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from string import digits
from typing import TypeAlias

from a3c.agents.rivalry import teams_in
from a3c.agents.settings import Groups
from a3c.agents.survey import Survey
from a3c.algorithms import algorithm_class
from a3c.algorithms.base import Algorithm
from a3c.config import Config
from a3c.errors import InputError
from a3c.vector.agents.roster import Role, Roster
from a3c.vector.spaces import Spaces, has_image

Group: TypeAlias = tuple[str, ...]
_LARGEST_STATE = 10_000  # a larger one is most likely a picture, which a dense layer would not learn from


def roster_of(config: Config, survey: Survey, found_teams: Sequence[Group] | None = None) -> Roster:
    """Return the roster. `found_teams` are those that an earlier part of the run found, for `agents.teams: auto`."""
    agents = list(survey.spaces)
    still_fit = found_teams and {agent for team in found_teams for agent in team} == set(agents)
    teams = teams_of(config, agents, lambda: found_teams if found_teams and still_fit else teams_shown_by(survey))
    roles: dict[str, Role] = {}
    for group in _groups_of(config.agents.policies, agents, "agents.policies", lambda rest: _by_spaces(rest, survey)):
        spaces, has_teammates = _shared_spaces(group, survey), any(team[1:] for team in teams if {*team} & {*group})
        names = (name.replace("/", "_") for name in (_common_name(group), group[0], f"policy_{len(roles)}"))
        name = next(name for name in names if name and name not in roles)
        roles[name] = Role(name, group, spaces, _state_size(config, survey, spaces, has_teammates))
    return Roster(tuple(roles.values()), teams)


def teams_of(config: Config, agents: Sequence[str], found: Callable[[], Sequence[Group]]) -> tuple[Group, ...]:
    """Return the teams that `agents.teams` names, or with `auto` those `found`. Agents left out of lists are a team."""
    if (setting := config.agents.teams) == "auto":
        return tuple(found())
    return _groups_of(setting, agents, "agents.teams", lambda rest: [tuple(rest)])


def _groups_of(
    setting: Groups, agents: Sequence[str], key: str, group_the_rest: Callable[[list[str]], Sequence[Group]]
) -> tuple[Group, ...]:
    """Return the groups that `setting` names, in which `*` matches any text, and then those of the other agents."""
    if setting in ("together", "separate"):
        return (tuple(agents),) if setting == "together" else tuple((agent,) for agent in agents)
    groups, rest = [], list(agents)
    for patterns in () if setting == "auto" else setting:
        for pattern in patterns:
            if not any(_matches(agent, pattern) for agent in agents):
                raise InputError(f"{key}: no agent is called {pattern}; the env has {', '.join(agents)}")
        groups.append(group := tuple(agent for agent in agents if any(_matches(agent, each) for each in patterns)))
        for agent in (agent for agent in group if agent not in rest):
            raise InputError(f"{key}: {agent} is in two groups")
        rest = [agent for agent in rest if agent not in group]
    return (*groups, *(group_the_rest(rest) if rest else ()))


def _matches(agent: str, pattern: str) -> bool:
    return agent == pattern or fnmatchcase(agent, pattern)


def teams_shown_by(survey: Survey) -> Sequence[Group]:
    agents = list(survey.spaces)
    if survey.takes_turns and not any(game.any() for game in survey.rewards):  # as in chess, where few games are won
        return [(agent,) for agent in agents]
    return [tuple(agents[column] for column in team) for team in teams_in(survey.rewards)]


def _by_spaces(agents: list[str], survey: Survey) -> list[Group]:
    groups: dict[str, list[str]] = {}
    for agent in agents:
        first = next((first for first in groups if _are_alike(survey.spaces[first], survey.spaces[agent])), agent)
        groups.setdefault(first, []).append(agent)
    return list(map(tuple, groups.values()))


def _are_alike(one: Spaces, other: Spaces) -> bool:
    return bool(one.observation == other.observation and one.action == other.action)


def _shared_spaces(group: Group, survey: Survey) -> Spaces:
    first = survey.spaces[group[0]]
    for agent in (agent for agent in group if not _are_alike(first, survey.spaces[agent])):
        raise InputError(
            f"agents.policies: {group[0]} and {agent} have different spaces, so they cannot share a policy"
        )
    return replace(first, masked=any(survey.spaces[agent].masked for agent in group))


def _common_name(group: Group) -> str:
    """Return `player` for `player_0` and `player_1`, `shared` for unlike names, and a lone agent's own name."""
    kinds = {agent.rstrip(digits).rstrip("_- ") for agent in group}
    return group[0] if not group[1:] else kinds.pop() if len(kinds) == 1 else "shared"


def _state_size(config: Config, survey: Survey, spaces: Spaces, has_teammates: bool) -> int:
    wanted, obstacle = config.agents.critic_state, _why_no_state(config, survey, spaces)
    if wanted is True and obstacle:
        raise InputError(f"agents.critic_state is true, but {obstacle}; set it to auto")
    return survey.state_size if not obstacle and (has_teammates if wanted == "auto" else wanted) else 0


def _why_no_state(config: Config, survey: Survey, spaces: Spaces) -> str | None:
    model, kind = config.model, Algorithm if config.algo == "auto" else algorithm_class(config.algo)
    if not 0 < survey.state_size <= _LARGEST_STATE:
        return f"the env has no state() of a fixed size, with at most {_LARGEST_STATE:,} numbers"
    if next(each for each in kind.__mro__ if "build_policy" in vars(each)) is not Algorithm:
        return f"{config.algo} builds a network of its own"
    if model.network or model.encoder:
        return "model.network or model.encoder is your own, and could show the state to the policy"
    if model.shared or has_image(spaces.observation):
        return "the critic shares the policy's layers, as it does with model.shared or on images"
    return None
