"""Asking a Ray task to stop. Nothing here imports torch, so the actor starts at once."""


class StopSignals:
    """An actor beside the caller, which trials ask whether to go on. Cancelling a task would lose its folder."""

    def __init__(self) -> None:
        self._begun: set[int] = set()
        self._stopped: set[int] = set()

    def stop(self, trial: int) -> bool:
        """Returns whether the trial has begun."""
        self._stopped.add(trial)
        return trial in self._begun

    def is_stopped(self, trial: int) -> bool:
        self._begun.add(trial)
        return trial in self._stopped
