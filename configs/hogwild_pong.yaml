# The original A3C on Pong: an LSTM, and workers that each step the shared optimiser without a lock.
algo: hogwild
defaults: fixed
total_steps: 2_000_000
stop_reward: 18
env:
  id: ALE/Pong-v5
  kwargs: {img_height: 42, img_width: 42, repeat_action_probability: 0.0}
workers: {envs: 8}
rollout: {steps: 16}
model:
  cnn: small
  hidden: [256]
  activation: relu
  shared: true
  recurrent: lstm
  recurrent_size: 128
  normalize_observations: true
optim: {lr: 1e-3, schedule: linear}
loss: {gae_lambda: 0.9, gamma: 0.98, entropy_coef: 0.01}
reward: {clip: 1}
log: {every_steps: 10_000}
