# Trade the shipped daily stock prices, or your own with data.path=FILE_OR_FOLDER. See docs/trading.md.
algo: a3c
total_steps: 1_000_000
env:
  id: a3c_envs:Trading-v0
workers:
  envs: 256
rollout:
  steps: 8
# Every training bar is seen many times. The screen and a small net keep the agent from memorising them.
model:
  hidden: [32, 32]
  activation: relu  # with small weights tanh is nearly linear, and misses a signal in two inputs together
optim:
  lr: 1.5e-2  # with the few inputs that pass the screen, a slower net stays nearly linear
  schedule: linear
  weight_decay: 4.0e-4
loss:
  entropy_coef: 0.02
  # A trade changes no prices, so an action matters for only a few bars, and later rewards are mostly noise.
  gamma: 0.9
  gae_lambda: 0.5
reward:
  normalize: true  # so that minute bars and daily bars learn alike
trading:
  features: [return, range, volume, "momentum:5", "momentum:10", "momentum:20", "momentum:30", "momentum:40", "momentum:60",
    "momentum:90", "momentum:120", "distance:50", "volatility:5", "volatility:20", "range:5", "rsi:14", "macd:26",
    "volume:20", day_of_week, time_of_day]
  screen: true
  fallback: hold
  risk_aversion: auto  # pay for the Sharpe ratio, by which the agent is judged
