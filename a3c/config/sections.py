"""The config sections that many algorithms and tasks share. Those of one component lie in its own file."""

import os
import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from a3c.config.base import Arguments, Float, Fraction, IdleKeys, Int, LayerWidth, Named, Positive, Section

MAX_WORKERS = 512
MAX_ENVS = 65_536
_AUTO_CLIP = 10.0

Schedule = Literal["constant", "linear", "cosine"]
Reference = Annotated[str | None, Named]


class Call(Section):
    id: Annotated[str, Named]
    """What to call, as `module:callable`."""
    kwargs: Arguments = Field(default_factory=dict)
    """The keyword arguments of the call."""


Calls = list[Annotated[str | Call, Named]]


def as_call(item: str | Call) -> Call:
    return Call(id=item) if isinstance(item, str) else item


class EnvConfig(Section):
    id: str | None = None
    """A Gymnasium id, or `module:callable` returning an env. Null when `train()` gets an env that has no name."""
    kwargs: Arguments = Field(default_factory=dict)
    """Arguments for the env."""
    wrappers: Calls = Field(default_factory=list)
    """Wrappers, innermost first: each is `module:callable`, or `{id: module:callable, kwargs: {...}}`."""
    native: bool = True
    """Use the env's own vectorised implementation where it has one, and compile a `CompiledEnv`."""
    keep_normalizers: bool = False
    """Leave Gymnasium's `NormalizeObservation` and `NormalizeReward` on the env, with statistics that are not saved."""
    end_on_life_loss: bool = False
    """Atari: a lost life ends the return for learning. Scores stay whole-game."""
    arrays_only: bool = False
    """Train without the parts of an observation that are no arrays, such as lists and graphs."""

    earlier_values: ClassVar = {3: {"keep_normalizers": True, "arrays_only": True}}


class WorkersConfig(Section):
    count: Annotated[Int, Field(ge=0, le=MAX_WORKERS)] | Literal["auto"] = "auto"
    """Worker processes; 0 runs in the calling process, and `auto` fits the cores that the process may use."""
    envs: Int = Field(default=16, ge=1, le=MAX_ENVS)
    """Envs that each worker steps with one forward pass."""
    start_method: Literal["auto", "spawn", "fork", "forkserver"] = "auto"
    """How workers start; `auto` is `forkserver` on Linux, and `spawn` on macOS and Windows."""
    timeout_seconds: Positive = 60.0
    """A worker whose envs take longer than this over one step is replaced."""
    max_restarts: Int = Field(default=5, ge=0)
    """The run fails when one worker needs more restarts than this without progress in between."""
    backend: Literal["local", "ray"] = "local"
    """Where workers run: processes on this machine, or Ray actors."""
    address: str | None = None
    """The Ray cluster to join; null starts a local one."""

    def idle_keys(self) -> IdleKeys:
        yield self.backend == "ray", "start_method", "workers.backend is ray"
        yield self.count == 0, "start_method timeout_seconds max_restarts", "there are no workers"


class RolloutConfig(Section):
    steps: Int = Field(default=8, ge=1, le=65_536)
    """Steps of each env in a rollout: the n of n-step returns."""
    batch: Annotated[Int, Field(ge=1, le=2**24)] | None = None
    """Transitions in each update; null means one worker's rollout, or one from each in lockstep."""


class ModelConfig(Section):
    hidden: list[LayerWidth] = Field(default_factory=lambda: [64, 64], max_length=32)
    """Widths of the hidden layers, which follow the CNN or the custom encoder if there is one."""
    value_hidden: Annotated[list[LayerWidth], Field(max_length=32)] | None = None
    """Other widths for the value's trunk, or for SAC's critics; null is `model.hidden`."""
    activation: Literal["tanh", "relu", "elu"] = "tanh"
    """Activation of the hidden layers."""
    shared: bool = False
    """One trunk for policy and value."""
    recurrent: Literal["lstm", "gru"] | None = None
    """A recurrent layer after the hidden ones."""
    recurrent_size: LayerWidth = 64
    """The width of the recurrent layer."""
    cnn: Literal["nature", "small"] = "nature"
    """The convolutions that read images."""
    stacked_frames: Literal["auto", "channels_last"] = "auto"
    """Where the colours lie in an image with four axes; `auto` takes the shorter of the second and the last."""
    grid_filters: Int = Field(default=0, ge=0, le=1024)
    """The filters of the 3x3 convolution that reads small grids, such as boards. With 0, a grid is read as a vector."""
    move_filters: Int = Field(default=0, ge=0, le=1024)
    """The filters that score each move by the cells around it, where an action names a grid's cell or column."""
    item_hidden: list[LayerWidth] = Field(default_factory=lambda: [32, 32], min_length=1, max_length=32)
    """Widths of the relu layers that read each item of a list in the observation."""
    choose_from: Arguments = Field(default_factory=dict)
    """`PART: KEY` says that the Discrete action `PART` picks an item of the observation's list `KEY`."""
    max_items: Annotated[Int, Field(ge=1, le=65_536)] | None = None
    """The longest list that a run takes; null is the choices of an action that picks from it, and otherwise 64."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The arithmetic of the image layers in training; `auto` is bfloat16 where that is faster. Weights stay float32."""
    encoder: Reference = None
    """Your own encoder, as `module:callable`. It is called with the observation space and `encoder_kwargs`."""
    encoder_kwargs: Arguments = Field(default_factory=dict)
    """Arguments for your own encoder."""
    network: Reference = None
    """Your own whole network, as `module:callable`. It is called with both spaces and `network_kwargs`."""
    network_kwargs: Arguments = Field(default_factory=dict)
    """Arguments for your own network."""
    normalize_observations: bool = False
    """Standardise observations by running statistics, which are saved with the model. Images lose their background."""
    normalize_images: bool = True
    """Whether `model.normalize_observations` covers images. If not, they stay uint8, for your own code to scale."""
    normalize_epsilon: Float = Field(default=1e-8, ge=1e-30)
    """Added to the observations' variance. One that varies by less than the square root of this stays small."""
    normalize_sparse: bool = False
    """Scale an input that is mostly zero by the size of its other values. Its small deviation would magnify them."""
    log_std_init: Float = Field(default=0.0, ge=-10, le=2)
    """Box actions: the starting log standard deviation, where the action range is -1..1."""

    earlier_values: ClassVar = {
        2: {"value_hidden": None, "network": None, "network_kwargs": {}, "normalize_epsilon": 1e-8},
        3: {"normalize_images": True, "precision": "float32", "grid_filters": 0, "normalize_sparse": False}
        | {"move_filters": 0, "item_hidden": [32, 32], "choose_from": {}, "max_items": None},
    }

    @property
    def value_widths(self) -> list[int]:
        return self.hidden if self.value_hidden is None else self.value_hidden

    @property
    def convolves_grids(self) -> bool:
        return bool(self.grid_filters) and not (self.encoder or self.network)

    def idle_keys(self) -> IdleKeys:
        layers = "hidden value_hidden item_hidden activation shared recurrent_size encoder encoder_kwargs"
        yield self.network, f"{layers} cnn stacked_frames grid_filters precision", "model.network is the whole network"
        yield not self.convolves_grids, "move_filters", "no grid is convolved; see model.grid_filters"
        yield not self.network, "network_kwargs", "model.network is null"
        yield not self.encoder, "encoder_kwargs", "model.encoder is null"
        yield self.encoder, "cnn stacked_frames grid_filters precision", "model.encoder takes its place"
        yield self.encoder and not self.choose_from, "item_hidden", "model.encoder takes its place"
        yield not self.recurrent, "recurrent_size", "model.recurrent is null"
        if not self.normalize_observations:
            yield True, "normalize_epsilon normalize_images normalize_sparse", "model.normalize_observations is false"


class OptimConfig(Section):
    name: Literal["adam", "rmsprop"] = "adam"
    """`SharedAdam` or `SharedRMSprop`."""
    lr: Float = Field(default=7e-4, ge=0)
    """Learning rate."""
    schedule: Schedule = "constant"
    """How the learning rate falls to zero over the run's steps or minutes."""
    max_grad_norm: Positive | None = 0.5
    """Gradients are scaled down to this norm; null leaves them alone."""
    beta1: Float = Field(default=0.9, ge=0, lt=1)
    """Adam: decay of the gradient's running mean."""
    beta2: Float = Field(default=0.999, ge=0, lt=1)
    """Adam: decay of the squared gradient's running mean."""
    alpha: Float = Field(default=0.99, ge=0, lt=1)
    """RMSprop: decay of the squared gradient's running mean."""
    eps: Positive = 1e-5
    """Added to the denominator of the optimiser's step."""
    weight_decay: Float = Field(default=0.0, ge=0)
    """L2 penalty, added to the gradient."""

    def idle_keys(self) -> IdleKeys:
        yield self.name == "adam", "alpha", "optim.name is adam"
        yield self.name == "rmsprop", "beta1 beta2", "optim.name is rmsprop"


class LossConfig(Section):
    gamma: Fraction = 0.99
    """The discount factor."""
    gae_lambda: Fraction = 1.0
    """The lambda of GAE and V-trace; 1 gives plain n-step returns."""
    value_coef: Float = Field(default=0.5, ge=0)
    """Weight of the value loss."""
    entropy_coef: Float = Field(default=0.01, ge=0)
    """Weight of the entropy bonus."""
    entropy_schedule: Schedule = "constant"
    """How `loss.entropy_coef` moves to `loss.entropy_final` over the run's steps or minutes."""
    entropy_final: Float = Field(default=0.0, ge=0)
    """The weight of the entropy bonus at the end of its schedule."""
    normalize_advantage: bool = False
    """Standardise the advantages of each batch."""
    rho_clip: Positive = 1.0
    """V-trace: cap on the importance weight of a step."""
    trace_clip: Positive = 1.0
    """V-trace: cap on the importance weights that carry later steps back."""

    earlier_values: ClassVar = {2: {"entropy_schedule": "constant", "entropy_final": 0.0}}

    def idle_keys(self) -> IdleKeys:
        yield self.entropy_schedule == "constant", "entropy_final", "loss.entropy_schedule is constant"


class RewardConfig(Section):
    scale: Positive = 1.0
    """Rewards are multiplied by this for learning, after any normalising. Reported rewards are never changed."""
    normalize: bool = False
    """Divide rewards by the discounted return's running standard deviation, or off-policy by their root mean square."""
    clip: Positive | Literal["auto"] | None = None
    """Clip the scaled rewards to plus or minus this. `auto` clips only normalised ones, at 10 times `reward.scale`."""

    @property
    def limit(self) -> float | None:
        """The number that `clip` stands for, or None if rewards are not clipped."""
        if self.clip == "auto":
            return _AUTO_CLIP * self.scale if self.normalize else None
        return self.clip


class EvalConfig(Section):
    every_steps: Annotated[Int, Field(ge=1)] | None = None
    """Env steps between evaluations on separate envs. They choose `best.pt`, and `stop_reward` applies to them."""
    episodes: Int = Field(default=10, ge=1, le=100_000)
    """Episodes in each evaluation. Without `eval.every_steps`, the fewest to choose `best.pt` on, if time allows."""
    kwargs: Arguments = Field(default_factory=dict)
    """Arguments for the evaluation's envs, laid over `env.kwargs`."""
    greedy: bool | Literal["auto"] = "auto"
    """Take the most likely actions; false samples them, and `auto` measures both and takes the better."""
    time_share: Float = Field(default=0.05, ge=0, le=1)
    """Without `eval.every_steps`: the share of time spent playing to choose `best.pt`. 0 also skips the diagnosis."""

    earlier_values: ClassVar = {
        2: {"every_steps": None, "episodes": 10, "kwargs": {}, "greedy": True},
        3: {"greedy": True, "time_share": 0.05},
    }

    def idle_keys(self) -> IdleKeys:
        yield self.every_steps and self.time_share, "time_share", "eval.every_steps is set"


class ImitationConfig(Section):
    policy: Reference = None
    """A teacher to start from: a function from an observation to an action, as `module:function`."""
    data: str | None = Field(default=None, min_length=1)
    """Recorded episodes to start from: an `.npz` file, or the folder or the id of a Minari dataset."""
    steps: Int = Field(default=50_000, ge=1, le=10**9)
    """The most env steps that cloning plays. It never takes more than a quarter of `total_steps`."""
    updates: Int = Field(default=400, ge=1, le=10**7)
    """Gradient steps of the first round of cloning. Each further round has twice as many."""
    anchor: Fraction = 0.5
    """The share of the run in which cloning steps pull back an agent that falls below the clone; 0 is never."""

    earlier_values: ClassVar = {3: {"policy": None, "data": None, "steps": 50_000, "updates": 400, "anchor": 0.5}}
    path_keys: ClassVar = ("data",)

    @property
    def has_teacher(self) -> bool:
        return self.policy is not None or self.data is not None

    def is_path(self, value: Any) -> bool:
        """A Minari id ends in its version, as `mujoco/hopper/expert-v0` does. A file of that name comes first."""
        return not re.fullmatch(r"\w[\w/-]*-v\d+", value) or os.path.exists(value)

    def idle_keys(self) -> IdleKeys:
        yield not self.has_teacher, "steps updates anchor", "imitation.policy and imitation.data are null"


class CheckpointConfig(Section):
    every_seconds: Positive = 30.0
    """Time between checkpoints. One is also written at the start and at the end."""
    every_steps: Annotated[Int, Field(ge=1)] | None = None
    """Also keep the policy every this many env steps, as `checkpoints/step_<n>.pt`."""

    earlier_values: ClassVar = {2: {"every_steps": None}}


class LogConfig(Section):
    every_steps: Annotated[Int, Field(ge=1)] | None = None
    """Env steps between metric records; null is a hundredth of the run, at most 25,000 steps, or 10 s if timed."""
    console: bool = True
    """Show progress on standard error."""


class WandbConfig(Section):
    mode: Literal["disabled", "offline", "online"] = "disabled"
    """Whether to log to Weights & Biases. A wandb agent's trials are always online."""
    project: Annotated[str, Field(pattern=r"^[^/\\#?%:]{1,128}$")] | None = None
    """The wandb project; null leaves the choice to wandb and `WANDB_PROJECT`."""
    entity: str | None = None
    """The user or team that owns the project; null is your default."""
    name: str | None = None
    """The run's name in wandb; null lets wandb make one up."""
    group: str | None = None
    """Runs of one group are shown together."""
    tags: list[Annotated[str, Field(min_length=1, max_length=64)]] = Field(default_factory=list)
    """Labels for the run."""
    upload_checkpoint: bool = False
    """Upload `best.pt` as a model artifact when the run ends."""
    timeout_seconds: Float = Field(default=30.0, gt=0, le=86_400)
    """How long wandb may take to open the run, and at the end to upload what is left. Training waits for neither."""
    ensure_reward: bool = False
    """If a run finishes before any episode has, play a few so that `episode/reward_100` is logged. Sweeps set this."""

    def idle_keys(self) -> IdleKeys:
        # `group` is not among them: a sweep gives it to every trial, in case a resume later switches wandb on.
        of_the_upload = "project entity name tags upload_checkpoint timeout_seconds"
        yield self.mode == "disabled", of_the_upload, "wandb.mode is disabled"
