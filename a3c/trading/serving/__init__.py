"""Get targets and orders from trained trading agents, for `predict`."""
