algo: ppo
defaults: fixed
total_steps: 1_000_000
stop_reward: -200
env: {id: Pendulum-v1}
workers: {count: 2, envs: 8}
rollout: {steps: 100}
model: {normalize_observations: true, log_std_init: -0.5}
optim: {lr: 3e-3, schedule: linear}
loss: {gamma: 0.95, gae_lambda: 0.9, entropy_coef: 0.0, normalize_advantage: true}
reward: {normalize: true}
ppo: {epochs: 8, minibatches: 3}
