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
  hidden: [64, 64]
  activation: relu
optim:
  lr: 1.0e-3
  schedule: linear
loss:
  gamma: 0.9
  gae_lambda: 0.5
reward:
  normalize: true
trading:
  synthetic:
    autocorrelation: 0.3
