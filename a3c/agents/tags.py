"""The names under which a run with many agents logs its validations."""

RATING_TAG, REWARD_TAG = "eval/rating", "eval/reward"
SCORE_TAG = "eval/score"
"""The rating where agents compete, and else the reward. A sweep needs a tag before it knows which."""
ERROR_TAG = "eval/score_error"
"""The standard error of the score."""
