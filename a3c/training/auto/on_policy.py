"""The recipe that uses PPO on vectors and small grids, with memory if the env needs it."""

from collections.abc import Iterator

from a3c.training.auto.discount import AGAINST_FALLS, LONGEST_HORIZON, USUAL_HORIZON, choose_horizon
from a3c.training.auto.recipe import Decision, Situation, about, duration, power_of_two
from a3c.vector.spaces import has_grid

_WIDTH, _RECURRENT_WIDTH = 64, 32
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 10
_UPDATES_A_RUN, _FEWEST_UPDATES = 400, 30
_SMALLEST_BATCH, _SMALL_BATCH, _LARGE_BATCH, _LARGEST_BATCH = 128, 1024, 4096, 32_768
_STEPS, _FEWEST_RECURRENT_STEPS, _MOST_STEPS = 128, 32, 1024
_FEWEST_ENVS, _MOST_LOOPED_ENVS = 4, 64
_ENTROPY_COEF = 0.01


def affordable_steps(situation: Situation, epochs: int = _MOST_EPOCHS) -> float:
    """Estimate the env steps that PPO would train on."""
    return situation.steps_within_budget(situation.collecting_seconds + epochs * _epoch_seconds(situation))


def for_vectors(situation: Situation) -> Iterator[Decision]:
    if situation.study.memory and situation.is_recurrent:
        model = {"model.recurrent": "lstm", "model.recurrent_size": _RECURRENT_WIDTH, "model.hidden": [_WIDTH]}
        yield Decision(model, f"the env needs memory: {situation.study.memory}")
    horizon = choose_horizon(situation.study)
    if horizon.steps > USUAL_HORIZON:
        yield horizon.decision({"loss.gae_lambda": 0.98})
    else:
        yield (AGAINST_FALLS if situation.is_continuous and situation.study.ends_early else horizon).decision()
    yield _choose_entropy(situation)
    if has_grid(situation.probe.spaces.observation):  # PPO's own defaults for grids already reuse little
        epochs = _FEWEST_EPOCHS
    else:
        yield (reuse := _choose_epochs(situation))
        epochs = situation.given.get("ppo.epochs", reuse.values["ppo.epochs"])
    yield _choose_batch(situation, affordable_steps(situation, epochs), horizon.steps)
    yield taking_turns(situation)


def taking_turns(situation: Situation) -> Decision:
    return Decision({"threads": situation.threads}, "the workers and the learner take turns on all the cores")


def _choose_entropy(situation: Situation) -> Decision:
    falling: dict[str, object] = {"loss.entropy_schedule": "linear"}
    if situation.study.is_sparse or situation.is_continuous:
        return Decision(falling, "the bonus for exploring falls to 0, so that the last policy is precise")
    reason = "rewards are frequent, so a small bonus for exploring is enough, and it falls to 0"
    return Decision({"loss.entropy_coef": _ENTROPY_COEF} | falling, reason)


def _epoch_seconds(situation: Situation) -> float:
    """Estimate the time that one epoch spends on one step: six operations for each weight of the two trunks."""
    weights = situation.inputs * _WIDTH + _WIDTH**2
    weights += 4 * _RECURRENT_WIDTH * (_WIDTH + _RECURRENT_WIDTH) * situation.is_recurrent
    return situation.arithmetic_seconds(2 * 6 * weights, situation.threads)


def _choose_epochs(situation: Situation) -> Decision:
    """Reuse each step for about twice as long as it took to collect, unless steps and not minutes are the limit."""
    if affordable_steps(situation) >= situation.budget.steps:
        return Decision({"ppo.epochs": _MOST_EPOCHS}, "the steps are limited, so each is reused as often as is safe")
    ratio = 2 * situation.collecting_seconds / _epoch_seconds(situation)
    epochs = min(max(int(power_of_two(ratio, 1, 16)), _FEWEST_EPOCHS), _MOST_EPOCHS)
    verdict = "reusing steps is cheaper than taking more" if epochs > 4 else "fresh steps are cheaper than much reuse"
    return Decision({"ppo.epochs": epochs}, f"a step takes {duration(situation.study.step_seconds)}, so {verdict}")


def _choose_batch(situation: Situation, steps: float, horizon: int) -> Decision:
    """Make the batch as large as still leaves enough updates, since a large batch has less noise and less overhead."""
    smallest = power_of_two(steps / _FEWEST_UPDATES, _SMALLEST_BATCH, _SMALL_BATCH)
    batch = situation.given.get("rollout.batch") or int(power_of_two(steps / _UPDATES_A_RUN, smallest, _LARGEST_BATCH))
    length = situation.given.get("rollout.steps") or _rollout_steps(situation, batch, horizon)
    envs = max(batch // length, _FEWEST_ENVS, int(power_of_two(situation.workers(situation.cores), 1, 16)))
    if not situation.probe.is_native:  # each of these envs is an object of its own, which takes time and memory to make
        envs = min(envs, _MOST_LOOPED_ENVS)
    values = {"workers.envs": envs, "rollout.steps": length}
    if situation.is_recurrent:  # a minibatch holds whole rollouts
        values["ppo.minibatches"] = min(envs, 8)
    elif envs * length >= _LARGE_BATCH:
        values["ppo.minibatches"] = 16
    return Decision(values, f"the budget allows {about(steps)} steps, and the workers share these envs")


def _rollout_steps(situation: Situation, batch: int, horizon: int) -> int:
    episode, most = situation.study.episode_steps, max(batch // _FEWEST_ENVS, 1)
    if horizon == LONGEST_HORIZON:  # a batch then holds every phase of an episode, and not one phase of many
        return int(power_of_two(min(episode, most), 1, _MOST_STEPS))
    if situation.is_recurrent:  # gradients reach back through one rollout
        return int(power_of_two(min(episode / 2, most), _FEWEST_RECURRENT_STEPS, _STEPS))
    return min(_STEPS, most)
