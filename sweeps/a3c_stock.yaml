# Tune the trading agent on its validation dates. Run it with `python main.py sweep FILE`, or `wandb sweep FILE`.
# No trial sees the test dates: `python main.py evaluate RUN_DIR` runs them for the one that you choose.
program: main.py
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - --config=a3c_stock
  # For your own prices, add a line such as `- data.path=prices/`.
  - ${args}
method: bayes
run_cap: 30
metric:
  name: validation/sharpe
  goal: maximize
# The metric is logged 20 times a trial, so trials are compared at 25% and 75% of their steps.
early_terminate:
  type: hyperband
  min_iter: 5
  eta: 3
parameters:
  optim.lr:
    distribution: log_uniform_values
    min: 0.0001
    max: 0.003
  loss.entropy_coef:
    distribution: log_uniform_values
    min: 0.001
    max: 0.05
  loss.gamma:
    values: [0.5, 0.9, 0.99]
  model.hidden:
    values: [[32], [64, 64], [128, 128]]
  trading.window:
    values: [5, 10, 20]
