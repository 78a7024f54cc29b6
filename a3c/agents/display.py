"""Show a run with many agents in the terminal and in its report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from a3c.agents.figures import table_of
from a3c.agents.tags import RATING_TAG, REWARD_TAG, SCORE_TAG
from a3c.errors import TIME_LIMIT_ADVICE
from a3c.reporting.charts import PALETTE
from a3c.reporting.hints import optimiser_hints
from a3c.reporting.learning_curves import History, curve
from a3c.reporting.page import RunPage
from a3c.reporting.terminal import print_table
from a3c.reporting.writing import Table
from a3c.training.task_parts import Display
from a3c.vector.agents.roster import ROSTER_ENTRY, Roster

if TYPE_CHECKING:
    from a3c.agents.task import AgentsTask

_RATING_TITLE = "Rating against fixed opponents, where a random player has 0"
_MOST_NAMES = 6


class AgentsDisplay(Display):
    task: "AgentsTask"
    headline_values: ClassVar = {"best_score": "score of best.pt"}

    def progress(self, metrics: Mapping[str, float], mean_reward: float | None) -> tuple[str, float | None]:
        """Where agents compete, the reward of their games against themselves says nothing."""
        if self.task.pool:
            return "rating", metrics.get(RATING_TAG)
        return super().progress(metrics, mean_reward)

    @staticmethod
    def roster_in_words(roster: Roster) -> list[str]:
        lines = [
            f"  policy {role.name} plays {_listed(role.agents)}" + "; its critic sees state()" * bool(role.state_size)
            for role in roster.roles
        ]
        sides = " against ".join(map(_listed, roster.teams)) if roster.is_competitive else "all agents are one team"
        return [*lines, f"  {'self-play: ' * roster.is_competitive}{sides} (agents.teams)"]

    def print_conclusion(self, summary: Mapping[str, Any]) -> None:
        super().print_conclusion(summary)
        if "pool" in summary.get(ROSTER_ENTRY, {}) and "best" in summary:
            print("  those scores are Elo ratings against fixed opponents, where a random player has 0")
        for table in _result_tables(summary, self.config.agents.opponent):
            print_table(table)

    def print_evaluation(self, result: Mapping[str, Any]) -> None:
        print_table(table_of(result, result.get("opponent")))
        if result["cut_short"] and "max_episode_steps" not in self.config.env.kwargs:
            print(
                f"{result['cut_short']} games were cut short after {result['max_steps']:,} moves. {TIME_LIMIT_ADVICE}"
            )

    def write_report(self, run_dir: Path, folder: Path, shares_library: bool = False) -> Path:
        return AgentsPage(run_dir).write(folder, shares_library)


class AgentsPage(RunPage):
    """The report, with the rating, a line for each policy, and the results of the best policy."""

    template = "agents/report.html"

    def __init__(self, run_dir: Path) -> None:
        super().__init__(run_dir)
        self._is_rated = bool(curve(self.records, RATING_TAG)) or "pool" in self.summary.get(ROSTER_ENTRY, {})
        self.score_tag = RATING_TAG if self._is_rated else REWARD_TAG

    def values(self) -> dict[str, Any]:
        values, facts = super().values(), self.summary.get(ROSTER_ENTRY, {})
        ratings = [replace(chart, title=_RATING_TITLE) for chart in values["learning"] if chart.title == RATING_TAG]
        others = [chart for chart in values["learning"] if chart.title != RATING_TAG]
        tables = _result_tables(self.summary, self.config.agents.opponent)
        if policies := facts.get("policies"):
            tables.append(
                Table("Policies", ["Policy", "Agents"], [[name, _listed(own)] for name, own in policies.items()])
            )
        if pool := facts.get("pool"):
            rows = [
                [f"{each['env_steps']:,}", "-" if each["rating"] is None else f"{each['rating']:,.0f}"] for each in pool
            ]
            tables.append(Table("The pool of earlier selves", ["Env steps", "Rating"], rows))
        return values | {"learning": ratings + others, "tables": tables}

    def headline(self) -> str:
        if not self._is_rated or (rating := self.summary.get("best_score")) is None:
            return super().headline()
        return f"{super().headline().partition(' env steps')[0]} env steps, with a rating of {rating:,.0f}."

    def hints(self) -> list[str]:
        return list(optimiser_hints(self.records, self.summary, self.config)) if self._is_rated else super().hints()

    def histories(self) -> list[History]:
        """Split the tags of the form `group/name/policy` off into a history for each policy."""
        by_policy: dict[str, list[dict[str, Any]]] = {}
        for record in self.records:
            rows: dict[str, dict[str, Any]] = {"": {}}
            for tag, value in record.items():
                own, policy = tag.rsplit("/", 1) if tag.count("/") == 2 else (tag, "")
                if not own.startswith(SCORE_TAG):
                    rows.setdefault(policy, {})[own] = value
            for policy, row in rows.items():
                by_policy.setdefault(policy, []).append(row | {"env_steps": record["env_steps"]})
        return [
            History(policy or "all agents", records, PALETTE[index % len(PALETTE)])
            for index, (policy, records) in enumerate(by_policy.items())
        ]


def _result_tables(summary: Mapping[str, Any], opponent: str | None) -> list[Table]:
    results = dict(summary.get(ROSTER_ENTRY, {}).get("results", {}))
    random_team = results.pop("random_team", None)
    tables = [table_of(own, opponent if name == "opponent" else "a random player") for name, own in results.items()]
    if random_team and tables:
        tables[0].rows.append(["mean of random agents", f"{random_team['mean_reward']:.4g}"])
    return tables


def _listed(names: Sequence[str]) -> str:
    shown = names if len(names) <= _MOST_NAMES else [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} more"]
    return ", ".join(shown)
