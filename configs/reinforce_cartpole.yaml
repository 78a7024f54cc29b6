algo: reinforce
defaults: fixed
total_steps: 5_000_000
stop_reward: 490
env: {id: CartPole-v1}
workers: {count: 1, envs: 32}
rollout: {steps: 32}
model: {hidden: [32]}
optim: {lr: 2e-2}
loss: {entropy_coef: 0.0}
reinforce: {episodes: 32, weight: to_go, baseline: mean}
