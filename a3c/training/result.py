"""What `train()` and `resume()` return."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import a3c
from a3c.policy import Policy
from a3c.tracking.run_folder import RunFolder
from a3c.training.task import task_of

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class TrainResult:
    """The outcome of a run. As the last value of a notebook's cell, it shows the run's curve and verdict."""

    run_dir: Path
    """The run folder, which `load_policy`, `evaluate` and `resume` take."""
    summary: dict[str, Any]
    """The run's results, as written to `summary.json`."""
    _folder: Path = field(init=False, repr=False, compare=False)
    """`run_dir` as an absolute path, which still holds after a notebook has changed its folder."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "_folder", self.run_dir.absolute())

    def __fspath__(self) -> str:
        """A result can stand for its run folder, as in `evaluate(result)`."""
        return str(self._folder)

    @property
    def status(self) -> str:
        """How the run ended: `finished`, `solved` or `stopped`. A run that fails raises an error instead."""
        return str(self.summary["status"])

    @cached_property
    def history(self) -> "pd.DataFrame":
        """The logged metrics, with a column for each tag and `env_steps` as the index. It is read on first use."""
        import pandas as pd

        records = RunFolder(self._folder).read_history()
        return pd.DataFrame(records or {"env_steps": []}).groupby("env_steps").last().astype(float)

    @cached_property
    def policy(self) -> Policy:
        """The best policy, as `load_policy` gives it. It is loaded on first use."""
        return a3c.load_policy(self._folder)

    def _repr_html_(self) -> str:
        from a3c.reporting.card import card_of

        display = task_of(RunFolder(self._folder).read_config(needs=())).display
        return card_of(display.page(self._folder, self._folder))
