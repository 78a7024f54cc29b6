"""The shipped configs, installed as the package `a3c_configs`."""
