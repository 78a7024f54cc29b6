# Pong from 42x42 frames with the small CNN.
algo: ppo
defaults: fixed
total_steps: 1_500_000
stop_reward: 18
env:
  id: ALE/Pong-v5
  kwargs: {img_height: 42, img_width: 42, repeat_action_probability: 0.0}
workers: {count: 1, envs: 16}
rollout: {steps: 32}
model: {cnn: small, hidden: [256], activation: relu, shared: true, normalize_observations: true}
optim: {lr: 1e-3, schedule: linear}
loss: {gae_lambda: 0.9, gamma: 0.98, entropy_coef: 0.01, normalize_advantage: true}
reward: {clip: 1}
ppo: {clip: 0.2, epochs: 2, minibatches: 4, asynchronous: true}
log: {every_steps: 10_000}
