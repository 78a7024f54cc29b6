algo: sac
defaults: fixed
total_steps: 12_000
env: {id: Pendulum-v1}
workers: {count: 0, envs: 4}  # the learner is the bottleneck, so a worker process would gain nothing
rollout: {steps: 5}
model: {hidden: [64, 64], activation: relu}
optim: {lr: 3e-3, max_grad_norm: null}
loss: {gamma: 0.98}
sac: {batch: 128, updates_per_step: 0.5, tau: 0.02}
