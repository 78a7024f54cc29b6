"""The whole config, and the rules that span its sections."""

from collections.abc import Mapping
from functools import partial, reduce
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, create_model, field_validator, model_validator

from a3c.config import sections
from a3c.config.base import Arguments, Float, Int, Named, Section
from a3c.config.overrides import apply_overrides
from a3c.config.registry import ALGORITHMS, LIGHT_SECTIONS, SECTIONS
from a3c.config.validation import keys_in, validate

if TYPE_CHECKING:
    from a3c.agents.settings import AgentsSettings
    from a3c.algorithms.off_policy.dqn import DQNSettings
    from a3c.algorithms.off_policy.sac import SACSettings
    from a3c.algorithms.preferences.feedback import PebbleSettings
    from a3c.algorithms.preferences.reward_model import RewardModelSettings
    from a3c.algorithms.preferences.teachers import TeacherSettings
    from a3c.trading.settings.data import DataConfig
    from a3c.trading.settings.trading import PortfolioConfig, TradingConfig

Compiled: TypeAlias = bool | Literal["auto"]


class CoreConfig(Section):
    """The keys that belong to no one algorithm or task."""

    algo: Annotated[str, Named] = "a3c"
    """`auto`, an algorithm that ships, such as `ppo` or `sac`, or your own as `module:Class`."""
    defaults: Literal["adapted", "fixed"] = "adapted"
    """Keys that you do not set get the algorithm's own defaults for the env; with `fixed`, those listed here."""
    algo_settings: Arguments = Field(default_factory=dict)
    """The settings that your own algorithm declares."""
    task: Annotated[str, Named] = "auto"
    """What judges the run: `auto` follows the env, `agents` is for PettingZoo, or your `a3c.Task` as `module:Class`."""
    task_settings: Arguments = Field(default_factory=dict)
    """The settings that your own task declares."""
    callbacks: sections.Calls = Field(default_factory=list)
    """Each is `module:Class`, a subclass of `a3c.Callback`, or `{id: module:Class, kwargs: {...}}`."""
    seed: Int = Field(default=0, ge=0, le=2**32 - 1)
    """Seeds the weights, the envs and the sampling."""
    total_steps: Annotated[Int, Field(ge=1, le=10**15)] | None = 1_000_000
    """Env steps to train on, rounded up to a whole update. With `total_minutes`, null or unset is no limit."""
    total_minutes: Annotated[Float, Field(gt=0, le=10**9)] | None = None
    """Wall-clock minutes to train for. The run and its schedules follow this or `total_steps`, whichever ends first."""
    stop_reward: Float | None = None
    """Stop, as solved, when the mean return of the last 100 episodes, or of an evaluation, reaches this."""
    run_dir: str | None = Field(default=None, min_length=1)
    """The run folder; null makes a new one under `runs/`."""
    init_from: str | None = None
    """A run folder or checkpoint whose weights this run starts from."""
    device: str = Field(default="cpu", pattern=r"^(cpu|auto|mps|cuda(:\d+)?)$")
    """Where the learner runs: `cpu`, `cuda`, `cuda:N`, `mps` or `auto`. Workers always act on the CPU."""
    compiled: Compiled = "auto"
    """Use the compiled kernels: `auto` wherever they apply, `true` refuses a model that has none, `false` never."""
    threads: Int = Field(default=1, ge=1, le=256)
    """Threads for the learner's arithmetic. More than one pays for large updates, with cores to spare."""

    env: sections.EnvConfig = sections.EnvConfig()
    workers: sections.WorkersConfig = sections.WorkersConfig()
    rollout: sections.RolloutConfig = sections.RolloutConfig()
    model: sections.ModelConfig = sections.ModelConfig()
    optim: sections.OptimConfig = sections.OptimConfig()
    loss: sections.LossConfig = sections.LossConfig()
    reward: sections.RewardConfig = sections.RewardConfig()
    imitation: sections.ImitationConfig = sections.ImitationConfig()
    eval: sections.EvalConfig = sections.EvalConfig()
    checkpoint: sections.CheckpointConfig = sections.CheckpointConfig()
    log: sections.LogConfig = sections.LogConfig()
    wandb: sections.WandbConfig = sections.WandbConfig()

    earlier_values: ClassVar = {
        2: {"defaults": "fixed", "algo_settings": {}, "callbacks": [], "compiled": "auto"},
        3: {"task": "auto", "task_settings": {}, "total_minutes": None},
    }

    @property
    def step_limit(self) -> int | None:
        """The number of env steps at which the run ends, or None if only its minutes end it."""
        return self.total_steps if self.total_minutes is None or "total_steps" in self.model_fields_set else None

    def given(self, mode: Literal["python", "json"] = "python") -> dict[str, Any]:
        """Return the nested values of the keys that were set. A run may choose the others."""
        changed = self.model_dump(mode=mode, exclude_defaults=True)  # a list or dict may have been changed in place
        return apply_overrides(type(self), changed, self.model_dump(mode=mode, exclude_unset=True))

    def given_keys(self) -> set[str]:
        return keys_in(type(self), self.given())

    def updated(self, *overrides: Mapping[str, Any]) -> Self:
        """Return a copy with dotted or nested `overrides` applied. Later ones win, and only the result is checked."""
        return validate(type(self), reduce(partial(apply_overrides, type(self)), overrides, self.given()))

    @field_validator("algo")
    @classmethod
    def _known_algorithm(cls, name: str) -> str:
        if name not in ("auto", *ALGORITHMS) and ":" not in name:
            raise ValueError(f"should be {', '.join(ALGORITHMS)}, auto, or module:Class")
        # A shipped class is stored by its short name, which stays the same when the class moves.
        return next((short for short, home in ALGORITHMS.items() if home == name), name)

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.total_steps is None and self.total_minutes is None:
            raise ValueError("total_steps and total_minutes are both null, so the run would never end; set one")
        batch, steps = self.rollout.batch, self.rollout.steps
        # Where the run chooses the steps, it fits them to the batch.
        has_steps = "steps" in self.rollout.model_fields_set or self.defaults == "fixed"
        if batch is not None and has_steps and batch % steps:
            raise ValueError(f"rollout.batch ({batch}) must be a multiple of rollout.steps ({steps})")
        if self.device.startswith(("cuda", "mps")) and self.workers.start_method == "fork":
            raise ValueError(f"workers.start_method: fork is unsafe with device: {self.device}; use forkserver")
        for _, section in self:
            if isinstance(section, Section):
                section.check_against(self)
        return self


def _with_sections(name: str, references: Mapping[str, str]) -> Any:
    """Make a `CoreConfig` with these sections too. Their classes are imported when the first config is made."""

    def field(reference: str) -> Any:
        validator = BeforeValidator(lambda values: resolve_name(reference).model_validate(values))
        return Annotated[Any, validator], Field(default_factory=lambda: resolve_name(reference)())

    fields = {section: field(reference) for section, reference in references.items()}
    return create_model(name, __base__=CoreConfig, __module__=__name__, __doc__=_CONFIG_DOC, **fields)


_CONFIG_DOC = "A run's frozen settings. `load_config` makes one, and `config.updated({...})` a changed copy."
LightConfig = _with_sections("LightConfig", LIGHT_SECTIONS)
"""The config without the sections that lie in their algorithms' files, so that checking it does not import torch."""

if TYPE_CHECKING:

    class Config(CoreConfig):
        """The types of the sections that code reads straight from the config, and not through `read_settings`."""

        data: DataConfig = DataConfig()
        trading: TradingConfig = TradingConfig()
        portfolio: PortfolioConfig = PortfolioConfig()
        agents: AgentsSettings = AgentsSettings()
        sac: SACSettings = SACSettings()
        dqn: DQNSettings = DQNSettings()
        pebble: PebbleSettings = PebbleSettings()
        reward_model: RewardModelSettings = RewardModelSettings()
        teacher: TeacherSettings = TeacherSettings()

else:
    Config = _with_sections("Config", SECTIONS)
