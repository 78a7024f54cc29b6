"""Configs that a run stored, in whichever format it had."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import ValidationError

from a3c.config.overrides import apply_overrides
from a3c.config.schema import Config
from a3c.config.validation import validate

FORMAT_VERSION = 3
"""Of run folders and checkpoints, and so of the configs in them."""
POLICY_KEYS = ("algo", "algo_settings", "model")
"""Those without which the stored weights cannot be understood."""


def _to_format_2(values: Mapping[str, Any]) -> dict[str, Any]:
    """The new keys get the values that format 1 behaved by, whatever their defaults become."""
    added = {
        "defaults": "fixed",
        "algo_settings": {},
        "callbacks": [],
        "compiled": "auto",
        "model": {"value_hidden": None, "network": None, "network_kwargs": {}, "normalize_epsilon": 1e-8},
        "loss": {"entropy_schedule": "constant", "entropy_final": 0.0},
        "ppo": {"target_kl": None},
        "eval": {"every_steps": None, "episodes": 10, "kwargs": {}, "greedy": True},
        "checkpoint": {"every_steps": None},
        "teacher": {"instruction": "Choose the clip in which the agent does the task better."},
        "data": {"context": [], "trusted_features": [], "max_megabytes": 1000},
        "trading": {"screen": False, "fallback": None, "refit": False, "benchmark": None, "risk_aversion": 0.0}
        | {"cost_bps_by_ticker": {}, "borrow_fee_by_ticker": {}, "volatility_target": None, "stop_loss": None}
        | {"max_scale": 2.0, "stop_bars": 10},
        "portfolio": {"short": False, "max_weight": 0.4, "max_gross": 1.0, "max_net": 0.0, "band": 0.1},
    }
    migrated = apply_overrides(Config, added, values)
    env, model = migrated.get("env", {}), migrated["model"]
    # The other CNN refused the frames that this would misread.
    model.setdefault("stacked_frames", "channels_last" if model.get("cnn") == "small" else "auto")
    if "NoFrameskip-v" in str(env.get("id")) and env.get("native"):  # format 1 ignored an Atari id's own frameskip
        env.setdefault("kwargs", {}).setdefault("frameskip", 4)
    return migrated


def _to_format_3(values: Mapping[str, Any]) -> dict[str, Any]:
    """Its weights were trained on what the env's own normalising wrappers gave, and on normalised images.

    Its prices were joined by the times as they were written.
    """
    added = {
        "env": {"keep_normalizers": True},
        "model": {"normalize_images": True},
        "eval": {"greedy": True, "time_share": 0.05},
        "data": {"clock": "as_written", "values": "prices"},
        "trading": {"trusted_result": False},
    }
    return apply_overrides(Config, added, values)


_MIGRATIONS = {1: _to_format_2, 2: _to_format_3}
"""Each takes the format of its key to the next."""


def stored_config(values: Mapping[str, Any], version: int, needs: Collection[str] | None = None) -> Config:
    """With `needs`, only those keys and sections must be valid. Others that are not get their defaults."""
    for earlier in range(max(version, 1), FORMAT_VERSION):
        values = _MIGRATIONS[earlier](values)
    values = apply_overrides(Config, {}, values)
    while needs is not None and _drop_unusable(values, needs):
        pass
    return validate(Config, values)


def _drop_unusable(values: dict[str, Any], needs: Collection[str]) -> bool:
    try:
        Config.model_validate(values)
    except ValidationError as error:
        for section, *inner in (detail["loc"] for detail in error.errors() if detail["loc"]):
            if section not in needs and section in values:
                holder = values[str(section)]
                if inner and isinstance(holder, dict) and inner[0] in holder:
                    del holder[inner[0]]
                else:
                    del values[str(section)]
                return True
    return False
