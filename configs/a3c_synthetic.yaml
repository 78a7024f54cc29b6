# a3c_stock on generated prices with a known signal. Try trading.synthetic.autocorrelation=-0.3, or 0 for a random walk.
algo: a3c
total_steps: 1_000_000
env:
  id: a3c_envs:Trading-v0
workers:
  envs: 256
rollout:
  steps: 8
model:
  hidden: [32, 32]
  activation: relu
optim:
  lr: 1.5e-2
  schedule: linear
  weight_decay: 4.0e-4
loss:
  entropy_coef: 0.02
  gamma: 0.9
  gae_lambda: 0.5
reward:
  normalize: true
trading:
  features: [return, range, volume, "momentum:5", "momentum:10", "momentum:20", "momentum:30", "momentum:40", "momentum:60",
    "momentum:90", "momentum:120", "distance:50", "volatility:5", "volatility:20", "range:5", "rsi:14", "macd:26",
    "volume:20", day_of_week, time_of_day]
  screen: true
  fallback: hold
  risk_aversion: auto
  synthetic:
    autocorrelation: 0.3
