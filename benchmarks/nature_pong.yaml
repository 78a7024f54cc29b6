# The usual Atari work, for comparing speeds: the Nature CNN on 84x84 frames.
algo: a3c
defaults: fixed
total_steps: 10_000_000
stop_reward: 18
env:
  id: ALE/Pong-v5
  kwargs: {repeat_action_probability: 0.0}
workers: {envs: 16}
rollout: {steps: 5}
model: {cnn: nature, hidden: [512], activation: relu, shared: true}
optim: {name: rmsprop, lr: 7e-4}
loss: {value_coef: 0.25}
reward: {clip: 1}
