"""Train and judge the agents of a PettingZoo env: teams, several policies, and self-play. It imports nothing itself."""
