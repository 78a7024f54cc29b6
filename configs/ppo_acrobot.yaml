algo: ppo
defaults: fixed
total_steps: 1_000_000
stop_reward: -90
env: {id: Acrobot-v1}
workers: {count: 2, envs: 8}
rollout: {steps: 64}
model: {normalize_observations: true}
optim: {lr: 2e-3, schedule: linear}
loss: {gae_lambda: 0.94, entropy_coef: 0.0, normalize_advantage: true}
reward: {normalize: true}
ppo: {epochs: 4, minibatches: 2}
