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
optim:
  lr: 3.0e-3
  schedule: linear
  weight_decay: 3.0e-3
loss:
  entropy_coef: 0.05
  gamma: 0.9
  gae_lambda: 0.5
reward:
  normalize: true  # so that minute bars and daily bars learn alike
