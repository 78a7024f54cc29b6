"""`algo=auto`: measure the env, and choose an algorithm and its settings from that and from the budget."""
