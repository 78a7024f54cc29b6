algo: ppo
total_steps: 2_000_000
stop_reward: 475
env: {id: CartPole-v1}
workers: {count: 1, envs: 64}
rollout: {steps: 32}
optim: {lr: 3e-3}
loss: {gae_lambda: 0.95, entropy_coef: 0.0, normalize_advantage: true}
reward: {scale: 0.05}
ppo: {epochs: 3, minibatches: 2}
