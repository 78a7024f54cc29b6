algo: a2c
defaults: fixed
total_steps: 2_000_000
stop_reward: 475
env: {id: CartPole-v1}
workers: {count: 1, envs: 64}
rollout: {steps: 32}
model: {normalize_observations: true}
# Small rewards and a large eps let Adam's steps shrink once the pole stays up, instead of amplifying noise.
optim: {lr: 6e-3, eps: 1e-3}
reward: {scale: 0.02}
loss: {entropy_coef: 0.0}
