"""Rules, features and rewards as a user would write them."""

import numpy as np


def equal_weights(bars):
    return bars["close"].notna() / bars["close"].shape[1]


def follow(bars):
    return np.sign(bars["close"].pct_change()) / bars["close"].shape[1]


def tomorrow(bars):
    return follow(bars).shift(-1)


def last_return(bars):
    return np.log(bars["close"]).diff()


def against_all_time(bars):
    return bars["close"] / bars["close"].mean()


def log_return(step):
    return step["log_return"]


def be_short(step):
    return -step["position"]
