"""What a run records: rewards, metrics, its folder and its checkpoints."""

from a3c.tracking.run_folder import RunFolder

__all__ = ["RunFolder"]
