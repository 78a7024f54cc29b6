"""Any Gymnasium env, as a batch with one small interface."""

from a3c.environments.batch import EnvBatch
from a3c.environments.source import EnvFactory, EnvSource, env_source
from a3c.environments.spaces import Spaces
from a3c.environments.tape import Step

__all__ = ["EnvBatch", "EnvFactory", "EnvSource", "Spaces", "Step", "env_source"]
