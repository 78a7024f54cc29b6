"""Set a run beside a random policy, and find out from random play why it does not learn."""
