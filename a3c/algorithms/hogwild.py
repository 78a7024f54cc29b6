"""The original A3C (Mnih et al. 2016): A2C's update, made by each worker on the shared model."""

from a3c.algorithms.a2c import A2C


class Hogwild(A2C):
    has_kernel = True
    learns_in_workers = True
    max_policy_lag = 3  # workers wait only to be counted, so let them run well ahead
