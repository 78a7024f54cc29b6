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
