# A3C on Pong, from 42x42 frames with the small CNN. Removing the background is what makes it learn in minutes.
algo: a3c
defaults: fixed
total_steps: 2_000_000
stop_reward: 18
env:
  id: ALE/Pong-v5
  kwargs: {img_height: 42, img_width: 42, repeat_action_probability: 0.0}
workers: {envs: 16}
rollout: {steps: 8}
model: {cnn: small, hidden: [256], activation: relu, shared: true, normalize_observations: true}
optim: {lr: 1e-3, schedule: linear}
loss: {gae_lambda: 0.9, gamma: 0.98, entropy_coef: 0.01}
reward: {clip: 1}
log: {every_steps: 10_000}
