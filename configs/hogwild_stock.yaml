# The original A3C with an LSTM, across tickers. For your own, set data.path to a folder of <TICKER>.csv files;
# a tickers.csv in it, with a Symbol column, selects among them.
algo: hogwild
total_steps: 1_000_000
env:
  id: a3c_envs:Trading-v0
workers:
  envs: 64
rollout:
  steps: 16
model:
  hidden: [32]
  shared: true
  recurrent: lstm
  recurrent_size: 32
optim:
  lr: 3.0e-3
  schedule: linear
  weight_decay: 5.0e-4
loss:
  entropy_coef: 0.05
  gamma: 0.9
  gae_lambda: 0.5
reward:
  normalize: true
trading:
  window: 1  # the LSTM keeps the history
  features: [return, range, volume, "momentum:5", "momentum:10", "momentum:20", "momentum:40", "momentum:60", "momentum:90",
    "momentum:120", "distance:50", "volatility:20", "rsi:14", "macd:26", "volume:20", day_of_week, time_of_day]
  screen: true
  fallback: hold
