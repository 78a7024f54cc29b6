# Needs the mujoco extra.
algo: ppo
defaults: fixed
total_steps: 1_000_000
env: {id: HalfCheetah-v5}
workers: {count: 0, envs: 8}
rollout: {steps: 128}
model: {hidden: [128, 128], activation: relu, normalize_observations: true, log_std_init: -1.0}
optim: {lr: 3e-4, schedule: linear}
loss: {gamma: 0.98, gae_lambda: 0.9, entropy_coef: 0.0, normalize_advantage: true}
reward: {normalize: true}
ppo: {epochs: 10, minibatches: 8}
