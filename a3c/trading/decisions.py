"""Ask a policy for its target position at each close, exactly as the env would."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from a3c_envs.prices import PriceSeries
from a3c_envs.trading.features import Scaler
from a3c_envs.trading.ledger import Floats
from a3c_envs.trading.market import Market, Observer, Rows, Rules

_BATCH = 2048
_MANY_TICKERS = 64
"""From here on, one bar of every ticker is batch enough."""


class Agent(Protocol):
    """What trading needs of an `a3c.policy.Policy`."""

    greedy: bool

    def initial_state(self, count: int, /) -> NDArray[np.float32]: ...

    def act(self, observations: Any, state: NDArray[np.float32], /) -> tuple[NDArray[Any], NDArray[np.float32]]: ...


class Decider:
    """Prepares the observations of some excerpts once, for any number of policies."""

    def __init__(self, excerpts: Sequence[PriceSeries], scaler: Scaler, rules: Rules) -> None:
        market = Market.build(excerpts, scaler, rules.window)
        self._spans = market.spans
        self._rows = len(market.features)
        self._observe = Observer(market.features, rules.window)
        self._positions = np.array(rules.positions, np.float64)

    def decide(self, agent: Agent, *, max_memory: int | None = None) -> list[Floats]:
        """Each ticker's targets, starting flat. The last is decided at the last close, for a bar yet to come.

        A recurrent policy must go bar by bar. `max_memory` trades exactness for speed, by cutting its
        histories into pieces of that many bars which start afresh and run side by side.
        """
        recurrent = agent.initial_state(1).size > 0
        if not recurrent and len(self._spans) < _MANY_TICKERS:
            return [self._look_up(agent, np.arange(first, last + 1)) for first, last in self._spans]
        lanes = self._spans
        if recurrent and max_memory is not None:
            pieces = [
                (row, min(row + max_memory - 1, last))
                for first, last in lanes
                for row in range(first, last + 1, max_memory)
            ]
            lanes = np.array(pieces)
        targets = self._step_through(agent, lanes)
        return [targets[first : last + 1] for first, last in self._spans]

    def _step_through(self, agent: Agent, lanes: Rows) -> Floats:
        """All lanes side by side, carrying position and recurrent state; the targets by market row."""
        targets = np.zeros(self._rows)
        rows, last = lanes.T
        held, state = np.zeros(len(lanes)), agent.initial_state(len(lanes))
        while len(rows):
            actions, state = agent.act(self._observe(rows, held), state)
            targets[rows] = held = self._positions[actions]
            going = rows < last
            rows, last, held, state = rows[going] + 1, last[going], held[going], state[going]
        return targets

    def _look_up(self, agent: Agent, rows: Rows) -> Floats:
        """Without memory, a choice depends only on the bar and the position held. So work out every such pair in
        large batches, and then follow the one path through them: far faster than a forward pass for each bar."""
        positions = self._positions.tolist()
        holdings = positions if 0 in positions else [*positions, 0.0]
        held, path = holdings.index(0), []
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            pairs = self._observe(batch.repeat(len(holdings)), np.tile(holdings, len(batch)))
            actions, _ = agent.act(pairs, agent.initial_state(len(pairs)))
            for choices in actions.reshape(len(batch), -1).tolist():
                held = choices[held]
                path.append(held)
        return self._positions[path]
