# The settings published for PEBBLE and B-Pref (Lee et al. 2021). Needs the dmc extra, and days on two cores.
algo: pebble
defaults: fixed
total_steps: 500_000
env: {id: "a3c_envs.dm_control:make", kwargs: {domain: walker, task: walk}}
workers: {count: 0, envs: 1}
rollout: {steps: 1}
model: {hidden: [1024, 1024], activation: relu}
optim: {lr: 5e-4, eps: 1e-8, max_grad_norm: null}
sac: {batch: 1024, random_steps: 1000, target_every: 2, temperature_lr: 1e-4}
pebble: {teacher: oracle, unsupervised_steps: 9000, budget: 1000, queries: 100, every_steps: 20_000, segment: 50}
reward_model: {hidden: [256, 256, 256], epochs: 50}
checkpoint: {every_seconds: 900}  # each holds the replay buffer
