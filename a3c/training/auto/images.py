"""The recipe that uses PPO on images. It takes from the Pong configs what lets them learn in minutes."""

from collections.abc import Iterator

from a3c.training.auto.discount import choose_horizon
from a3c.training.auto.on_policy import taking_turns
from a3c.training.auto.recipe import Decision, Situation, about, duration, power_of_two

_FLOP_A_PIXEL = 660  # the forward pass of the Nature CNN
_STEPS_FOR_FULL_SIZE = 10_000_000
"""With fewer steps than this, a small model on small frames is expected to get further than the Nature CNN."""
_STEPS_FOR_MORE_ENVS = 2_000_000
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 4
_FRAME_KEYS, _SMALL_SIDE = ("img_height", "img_width"), 42


def for_images(situation: Situation) -> Iterator[Decision]:
    study = situation.study
    forward = situation.arithmetic_seconds(_FLOP_A_PIXEL * situation.inputs, situation.threads)
    epochs = int(power_of_two(situation.collecting_seconds / (3 * forward), _FEWEST_EPOCHS, _MOST_EPOCHS))
    # Each step is run forward to act and to estimate its value, and then forward and backward in each epoch.
    steps = situation.steps_within_budget(situation.collecting_seconds + (2 + 3 * epochs) * forward)
    costs = f"a step takes {duration(study.step_seconds)}, and an epoch on it {duration(3 * forward)}"
    yield Decision({"ppo.epochs": epochs}, costs)
    if steps < _STEPS_FOR_FULL_SIZE:
        reason = f"the usual model would see only {about(steps)} steps, so the run is set to learn early"
        yield Decision({"model.hidden": [256], "loss.gae_lambda": 0.9}, reason)
    if situation.has_lives:
        yield from _for_arcade_games(situation, steps)
    elif study.takes_rewards_back or study.pays_at_the_end:
        yield choose_horizon(study).decision()
    if steps >= _STEPS_FOR_MORE_ENVS:
        yield Decision({"workers.envs": 32}, "there is time for larger batches, and the workers share these envs")
    yield taking_turns(situation)


def _for_arcade_games(situation: Situation, steps: float) -> Iterator[Decision]:
    """Decide for Atari's vector env, which counts lives and can draw its frames in any size."""
    scoring = {"env.end_on_life_loss": True, "reward.normalize": False, "reward.clip": 1}
    yield Decision(scoring, "the env is a game with lives, whose points may be of any size")
    if any(key in situation.config.env.kwargs for key in _FRAME_KEYS):
        return
    if situation.earlier:
        sizes = {f"env.kwargs.{key}": size for key, size in situation.earlier.env.kwargs.items() if key in _FRAME_KEYS}
        yield Decision(sizes, "the weights of init_from read frames of this size")
    elif steps < _STEPS_FOR_FULL_SIZE and not situation.given.keys() & {"model.cnn", "model.encoder", "model.network"}:
        sizes = {f"env.kwargs.{key}": _SMALL_SIDE for key in _FRAME_KEYS}
        yield Decision(sizes | {"model.cnn": "small", "optim.lr": 1e-3}, "small frames nearly double the steps")
