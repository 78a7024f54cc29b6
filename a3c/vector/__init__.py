"""Run any Gymnasium env as a batch, behind one small interface: `EnvBatch`."""

from a3c.vector.batch import EnvBatch
from a3c.vector.making import EnvFactory
from a3c.vector.source import EnvSource, env_source, run_source
from a3c.vector.spaces import Spaces
from a3c.vector.step_buffer import Step

__all__ = ["EnvBatch", "EnvFactory", "EnvSource", "Spaces", "Step", "env_source", "run_source"]
