# Which settings learn CartPole soonest? Run it with `python main.py sweep FILE`, or `wandb sweep FILE`.
program: main.py
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - --config=a3c_cartpole
  - total_steps=300000
  - stop_reward=null
  - ${args}
method: bayes
run_cap: 20
metric:
  name: episode/reward_100
  goal: maximize
# The metric is logged 100 times a trial, so trials are compared at 20% and 60% of their steps.
early_terminate:
  type: hyperband
  min_iter: 20
  eta: 3
parameters:
  optim.lr:
    distribution: log_uniform_values
    min: 0.0003
    max: 0.01
  loss.entropy_coef:
    values: [0.0, 0.001, 0.01]
  rollout.steps:
    values: [8, 16, 32]
  model.hidden:
    values: [[32, 32], [64, 64]]
  loss.normalize_advantage:
    values: [false, true]
