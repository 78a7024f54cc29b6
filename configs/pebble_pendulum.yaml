algo: pebble
defaults: fixed
total_steps: 12_000
env: {id: Pendulum-v1}
workers: {count: 0, envs: 4}  # the learner is the bottleneck, so a worker process would gain nothing
rollout: {steps: 5}
model: {hidden: [64, 64], activation: relu}
optim: {lr: 3e-3, max_grad_norm: null}
loss: {gamma: 0.98}
sac: {batch: 128, random_steps: 1000, updates_per_step: 0.5, tau: 0.02, actor_every: 2}
pebble: {teacher: oracle, unsupervised_steps: 1000, budget: 400, queries: 50, every_steps: 1000, segment: 20}
reward_model: {hidden: [64, 64], lr: 3e-3, batch: 50, epochs: 20}
