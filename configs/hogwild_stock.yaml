# Trade the shipped daily stock prices, or your own with data.path=FILE_OR_FOLDER. See docs/trading.md.
algo: hogwild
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
  recurrent: lstm
optim:
  lr: 1.0e-3
  schedule: linear
loss:
  gamma: 0.9
  gae_lambda: 0.5
reward:
  normalize: true
