"""The fork server imports this, so that its workers share one loaded copy of the kernels."""

from importlib import import_module

from a3c.kernels.loading import load_if_compiled

if load_if_compiled():
    for _name in ("acting", "actor_critic"):
        import_module(f"a3c.compiled.{_name}")
