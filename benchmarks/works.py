"""The rows of the throughput tables, as this trainer runs them."""

from typing import NamedTuple

from benchmarks import pendulum


class Work(NamedTuple):
    title: str
    expected_rate: int
    """This trainer's steps/s, roughly. It sets the length of its runs; the peers run by the clock."""
    ours: dict[str, str]
    """Each runner's config and overrides."""
    for_reference: frozenset[str] = frozenset()
    """The runners that are shown only for comparison, with their ratios in brackets."""
    lengths: int = 1
    """A factor on the length of a turn, for work where the usual length would hold too few updates."""


_A2C = "a3c_cartpole stop_reward=null optim.name=rmsprop optim.lr=7e-4"  # RMSprop, as SB3's A2C uses
_RUNNERS = {"a3c": "algo=a3c workers.count=1", "hogwild": "algo=hogwild workers.count=2"}
_LSTM = "hogwild_cartpole stop_reward=null model.recurrent=lstm model.shared=true model.hidden=[64] rollout.steps=20"
# No peer normalises observations or rewards.
_PPO = (
    "ppo_pendulum stop_reward=null model.normalize_observations=false reward.normalize=false "
    f"model.hidden=[{pendulum.PPO_WIDTH},{pendulum.PPO_WIDTH}] model.activation=tanh optim.lr=3e-4 "
    f"ppo.epochs={pendulum.PPO_EPOCHS} ppo.minibatches={pendulum.PPO_STEPS // pendulum.PPO_MINIBATCH}"
)
_SAC = (
    f"sac_pendulum sac.batch={pendulum.SAC_BATCH} sac.updates_per_step=1 sac.random_steps=0 "
    "workers.envs=1 rollout.steps=1 workers.count=0"
)


def _on_each_runner(words: str) -> dict[str, str]:
    return {name: f"{words} {runner}" for name, runner in _RUNNERS.items()}


def _ppo(expected_rate: int) -> Work:
    def collected_by(workers: int, envs: int) -> str:
        steps = pendulum.PPO_STEPS // (max(workers, 1) * envs)
        return f"{_PPO} workers.count={workers} workers.envs={envs} rollout.steps={steps}"

    others = {
        "ppo, one core, 8 x 256": f"{collected_by(0, 8)} threads=1",
        "ppo, one core, 1 x 2,048": f"{collected_by(0, 1)} threads=1",
        "ppo, asynchronous, 1 worker x 8 x 256": f"{collected_by(1, 8)} ppo.asynchronous=true",
    }
    ours = {"ppo, lockstep, 2 workers x 4 x 256, 2 thr.": f"{collected_by(2, 4)} threads=2", **others}
    return Work("PPO, 2,048 steps, 10 epochs, minibatches of 64", expected_rate, ours, frozenset(others))


def _recurrent(expected_rate: int) -> Work:
    envs, steps, minibatches = pendulum.RECURRENT_ENVS, pendulum.RECURRENT_STEPS, pendulum.RECURRENT_MINIBATCHES
    words = f"{_PPO} model.recurrent=lstm model.recurrent_size={pendulum.LSTM_WIDTH} ppo.minibatches={minibatches}"
    words += f" rollout.steps={steps} workers.envs={envs} workers.count=0"
    ours = {f"ppo, {n} thr.": f"{words} threads={n}" for n in (1, 2)}
    title = f"PPO with LSTMs, {envs} x {steps}, 10 epochs of {minibatches} minibatches"
    return Work(title, expected_rate, ours, lengths=3)


def _sac(name: str, expected_rate: int) -> Work:
    width = pendulum.SAC_WIDTHS[name]
    ours = {f"sac, {n} thr.": f"{_SAC} model.hidden=[{width},{width}] threads={n}" for n in (1, 2)}
    usual = {"sac, 2 thr., 4 x 16": f"{ours['sac, 2 thr.']} workers.envs=4 rollout.steps=16"}
    return Work(f"SAC, {width}x{width}, batch {pendulum.SAC_BATCH}", expected_rate, ours | usual, frozenset(usual))


NATURE_PONG = "benchmarks/nature_pong.yaml"
WORKS = {
    "ppo": _ppo(28_000),
    "recurrent": _recurrent(7_000),
    "sac64": _sac("sac64", 1_100),
    "sac256": _sac("sac256", 170),
    "wide": Work("CartPole, 256 x 8", 680_000, _on_each_runner(f"{_A2C} workers.envs=256 rollout.steps=8")),
    "narrow": Work("CartPole, 8 x 5", 110_000, _on_each_runner(f"{_A2C} workers.envs=8 rollout.steps=5")),
    "trading": Work("Trading, the default model", 850_000, {"a3c": "a3c_stock trading.run_test=false"}),
    "lstm": Work("CartPole, LSTM", 300_000, {"hogwild": f"{_LSTM} workers.envs=64"}),
    "pong": Work("Pong, Nature CNN, 16 x 5", 960, _on_each_runner(NATURE_PONG), lengths=3),
}
