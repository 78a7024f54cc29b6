"""The algorithms and tasks that ship with a3c, and the config sections that they own.

Each is named as text, so that generic code imports none of them until a run needs it.
"""

from pathlib import Path

ALGORITHMS = {
    "a3c": "a3c.algorithms.on_policy.a3c:A3C",
    "a2c": "a3c.algorithms.on_policy.a2c:A2C",
    "hogwild": "a3c.algorithms.on_policy.hogwild:Hogwild",
    "ppo": "a3c.algorithms.on_policy.ppo:PPO",
    "cem": "a3c.algorithms.on_policy.cem:CrossEntropy",
    "reinforce": "a3c.algorithms.on_policy.reinforce:Reinforce",
    "sac": "a3c.algorithms.off_policy.sac:SAC",
    "dqn": "a3c.algorithms.off_policy.dqn:DQN",
    "pebble": "a3c.algorithms.preferences.pebble:Pebble",
}
"""The algorithms, by the value of `algo`."""

TASKS = {
    "a3c_envs:Trading-v0": "a3c.trading.task:TradingTask",
    "a3c_envs:Portfolio-v0": "a3c.trading.task:PortfolioTask",
}
"""The task that `task: auto` stands for, by `env.id`. Any other env gets `DEFAULT_TASK`."""
DEFAULT_TASK = "a3c.training.gymnasium_task:GymnasiumTask"
AGENTS_TASK = "agents"
NAMED_TASKS = {AGENTS_TASK: "a3c.agents.task:AgentsTask"}
"""The tasks that `task` can name in short. A stored run keeps that name, which stays the same when the class moves."""

SECTIONS = {
    "data": "a3c.trading.settings.data:DataConfig",
    "trading": "a3c.trading.settings.trading:TradingConfig",
    "portfolio": "a3c.trading.settings.trading:PortfolioConfig",
    "agents": "a3c.agents.settings:AgentsSettings",
    "ppo": "a3c.algorithms.on_policy.ppo:PPOSettings",
    "hogwild": "a3c.algorithms.on_policy.hogwild:HogwildSettings",
    "cem": "a3c.algorithms.on_policy.cem:CEMSettings",
    "reinforce": "a3c.algorithms.on_policy.reinforce:ReinforceSettings",
    "sac": "a3c.algorithms.off_policy.sac:SACSettings",
    "dqn": "a3c.algorithms.off_policy.dqn:DQNSettings",
    "pebble": "a3c.algorithms.preferences.feedback:PebbleSettings",
    "reward_model": "a3c.algorithms.preferences.reward_model:RewardModelSettings",
    "teacher": "a3c.algorithms.preferences.teachers:TeacherSettings",
}
"""The `Settings` classes that have a section of their own. Any other is `algo_settings` or `task_settings`."""
ALGORITHM_SECTIONS = [name for name, reference in SECTIONS.items() if reference.startswith("a3c.algorithms.")]
LIGHT_SECTIONS = {name: reference for name, reference in SECTIONS.items() if ".settings." in reference}
"""A package called `settings` imports nothing heavy, so its sections are checked before torch is imported."""
KEYS_FILE = Path(__file__).with_name("keys.tsv")


def listed_keys() -> list[list[str]]:
    """Return each key's name, default and meaning, as `python -m a3c.config.reference` last wrote them."""
    return [line.split("\t") for line in KEYS_FILE.read_text("utf-8").splitlines()]
