"""Open a run, run it, close it."""

from a3c.training.run import TrainResult, resume, train

__all__ = ["TrainResult", "resume", "train"]
