"""A2C whose workers never wait for an update, with V-trace to correct for their older weights."""

import numpy as np

from a3c.algorithms.a2c import A2C
from a3c.algorithms.returns import vtrace
from a3c.experience import Rollout
from a3c.trees import Array

_MAX_LOG_RATIO = 20.0  # far above any clip, and far below overflow


class A3C(A2C):
    has_kernel = uses_vtrace = True
    max_policy_lag = 1

    def accumulate(self, errors: Array, rollout: Rollout, log_probs: Array) -> tuple[Array, Array]:
        loss = self.config.loss
        ratios = np.exp(np.minimum(log_probs - rollout.log_probs, _MAX_LOG_RATIO))
        return vtrace(errors, rollout.done, ratios, loss.gamma, loss.gae_lambda, loss.rho_clip, loss.trace_clip)
