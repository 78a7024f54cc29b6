algo: cem
defaults: fixed
total_steps: 5_000_000
stop_reward: 490
env: {id: CartPole-v1}
workers: {count: 1, envs: 64}
rollout: {steps: 32}
model: {hidden: [32]}
optim: {lr: 1e-2}
loss: {entropy_coef: 0.0}
cem: {episodes: 64, percentile: 70, epochs: 4}
