"""Start a run from the user's own controller or recorded episodes, and set the agent beside that teacher."""
