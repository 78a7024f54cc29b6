# One account over all the tickers of data.path, or of the shipped sample. See docs/portfolios.md.
algo: a3c
total_steps: 2_000_000  # a step is one ticker's bar
env:
  id: a3c_envs:Portfolio-v0
workers:
  envs: 512
rollout:
  steps: 8
model:
  hidden: [32, 32]
  activation: relu
  log_std_init: -1.0
optim:
  lr: 3.0e-3
  schedule: linear
  weight_decay: 1.0e-4
loss:
  entropy_coef: 0.0
  gamma: 0.8
  gae_lambda: 0.5
reward:
  normalize: true
trading:
  window: 5
  features: [return, range, volume, "momentum:5", "momentum:10", "momentum:20", "momentum:40", "momentum:60",
    "momentum:120", "momentum:250", "volatility:20", "rsi:14", "volume:20"]
  screen: true
  fallback: hold
  risk_aversion: auto
  validation_interval: 200_000
