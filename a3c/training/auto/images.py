"""The recipe that uses PPO on images. A short run takes from the Pong configs what lets them learn in minutes."""

from collections.abc import Iterator

from a3c.training.auto.discount import choose_horizon
from a3c.training.auto.on_policy import taking_turns
from a3c.training.auto.recipe import Decision, Situation, about, duration, power_of_two

_FLOP_A_PIXEL = 660  # the forward pass of the Nature CNN
_GAIN_OF_SHARED_PATCHES = 4  # a rough fit to Breakout's speed in float32; bfloat16 gains more
_STEPS_FOR_FULL_SIZE = 10_000_000
"""With fewer steps than this, a narrower layer and shorter returns are expected to get further."""
_STEPS_FOR_PLAIN_FRAMES = 3_000_000
"""A shorter run of an arcade game removes the background, with which Pong takes long to score at all."""
_STEPS_FOR_MORE_ENVS = 2_000_000
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 4
_FRAME_KEYS, _SMALL_SIDE = ("img_height", "img_width"), 42
_ENCODER_KEYS = {"model.cnn", "model.encoder", "model.network"}


def for_images(situation: Situation) -> Iterator[Decision]:
    forward = situation.arithmetic_seconds(_FLOP_A_PIXEL * situation.inputs, situation.threads)
    if situation.has_lives:
        scoring = {"env.end_on_life_loss": True, "reward.normalize": False, "reward.clip": 1}
        yield Decision(scoring, "the env is a game with lives, whose points may be of any size")
        yield _keep_frame_size(situation)
        steps = _affordable_steps(situation, forward / _GAIN_OF_SHARED_PATCHES, _FEWEST_EPOCHS)
        if steps >= _STEPS_FOR_PLAIN_FRAMES and _can_share_patches(situation):
            yield from _for_plain_frames(situation, steps)
            return
    yield from _for_frames_without_background(situation, forward)


def _affordable_steps(situation: Situation, forward: float, epochs: int) -> float:
    # Each step is run forward to act and to estimate its value, and then forward and backward in each epoch.
    return situation.steps_within_budget(situation.collecting_seconds + (2 + 3 * epochs) * forward)


def _keep_frame_size(situation: Situation) -> Decision:
    kwargs = situation.earlier.env.kwargs if situation.earlier and not _has_own_frame_size(situation) else {}
    sizes = {f"env.kwargs.{key}": size for key, size in kwargs.items() if key in _FRAME_KEYS}
    return Decision(sizes, "the weights of init_from read frames of this size")


def _has_own_frame_size(situation: Situation) -> bool:
    return any(key in situation.config.env.kwargs for key in _FRAME_KEYS)


def _can_share_patches(situation: Situation) -> bool:
    """Return whether the user's keys leave the model a Nature CNN on plain pixels, whose patches repeat the most."""
    given = situation.given
    is_own = given.get("model.encoder") or given.get("model.network") or given.get("model.cnn", "nature") != "nature"
    return not (is_own or given.get("model.normalize_observations") or _has_own_frame_size(situation))


def _for_plain_frames(situation: Situation, steps: float) -> Iterator[Decision]:
    """Leave the background in. The first points then come later, but full-size frames cost no more than small ones."""
    reason = f"there is time for {about(steps)} steps on plain frames, whose repeated patches are convolved only once"
    yield Decision({"model.normalize_observations": False}, reason)
    yield Decision({"ppo.epochs": _FEWEST_EPOCHS, "workers.envs": 32}, "two epochs take no longer than the emulators")
    is_alone = situation.cores == 1 or situation.config.workers.count == 0
    if is_alone or not situation.budget.is_timed or not situation.given.get("ppo.asynchronous", True):
        yield taking_turns(situation)
    else:
        layout = {"ppo.asynchronous": True, "threads": min(situation.cores // 2, situation.threads)}
        yield Decision(layout, "the workers share the envs, and collect while the learner updates")


def _for_frames_without_background(situation: Situation, forward: float) -> Iterator[Decision]:
    study = situation.study
    epochs = int(power_of_two(situation.collecting_seconds / (3 * forward), _FEWEST_EPOCHS, _MOST_EPOCHS))
    steps = _affordable_steps(situation, forward, epochs)
    costs = f"a step takes {duration(study.step_seconds)}, and an epoch on it {duration(3 * forward)}"
    yield Decision({"ppo.epochs": epochs}, costs)
    if steps < _STEPS_FOR_FULL_SIZE:
        reason = f"the usual model would see only {about(steps)} steps, so the run is set to learn early"
        yield Decision({"model.hidden": [256], "loss.gae_lambda": 0.9}, reason)
        if situation.has_lives and _can_shrink_frames(situation):
            sizes = {f"env.kwargs.{key}": _SMALL_SIDE for key in _FRAME_KEYS}
            yield Decision(sizes | {"model.cnn": "small", "optim.lr": 1e-3}, "small frames nearly double the steps")
    if not situation.has_lives and (study.takes_rewards_back or study.pays_at_the_end):
        yield choose_horizon(study).decision()
    if steps >= _STEPS_FOR_MORE_ENVS:
        yield Decision({"workers.envs": 32}, "there is time for larger batches, and the workers share these envs")
    yield taking_turns(situation)


def _can_shrink_frames(situation: Situation) -> bool:
    is_fixed = situation.earlier or _has_own_frame_size(situation)
    return not (is_fixed or situation.given.keys() & _ENCODER_KEYS)
