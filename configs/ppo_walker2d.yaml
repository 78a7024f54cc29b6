# Needs the mujoco extra.
algo: ppo
defaults: fixed
total_steps: 1_000_000
env: {id: Walker2d-v5}
workers: {count: 0, envs: 8}
rollout: {steps: 256}
model: {normalize_observations: true, log_std_init: -0.5}
optim: {lr: 7e-4, schedule: linear}
loss: {gamma: 0.995, gae_lambda: 0.95, entropy_coef: 0.0, normalize_advantage: true}
reward: {normalize: true}
ppo: {epochs: 10, minibatches: 8}
