# Needs the box2d extra.
algo: ppo
defaults: fixed
total_steps: 2_000_000
stop_reward: 200
env: {id: LunarLander-v3}
workers: {count: 2, envs: 8}
rollout: {steps: 128}
model: {normalize_observations: true}
optim: {lr: 2e-3, schedule: linear}
loss: {gamma: 0.995, gae_lambda: 0.97, entropy_coef: 0.005, normalize_advantage: true}
reward: {normalize: true}
ppo: {epochs: 6, minibatches: 4}
