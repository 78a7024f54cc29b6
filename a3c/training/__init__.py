"""Open a run, run it, close it. `task` and `continuing` can be imported without torch."""
