# PEBBLE on DeepMind Control's walker-walk, with nets small enough for a CPU. Needs the dmc extra.
algo: pebble
defaults: fixed
total_steps: 400_000
env: {id: "a3c_envs.dm_control:make", kwargs: {domain: walker, task: walk}}
workers: {count: 0, envs: 4}
rollout: {steps: 4}
# Speeds are ten times the size of angles. Unscaled, they drown what the reward model needs to see.
model: {hidden: [64, 64], value_hidden: [128, 128], activation: relu, normalize_observations: true}
optim: {lr: 1e-3, eps: 1e-8, max_grad_norm: null}
loss: {gamma: 0.98}
sac: {batch: 256, updates_per_step: 0.5, actor_every: 2, tau: 0.01, temperature_lr: 3e-4}
# Many small rounds, so that queries are left for telling a good gait from a fair one.
pebble: {teacher: oracle, budget: 1000, queries: 25, every_steps: 8000, segment: 50}
reward_model: {hidden: [64, 64], lr: 1e-3, batch: 64, epochs: 30}
checkpoint: {every_seconds: 300}  # each holds the replay buffer
