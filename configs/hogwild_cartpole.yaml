algo: hogwild
total_steps: 3_000_000
stop_reward: 475
env: {id: CartPole-v1}
workers: {count: 2, envs: 64}
rollout: {steps: 16}
optim: {lr: 3e-3}
loss: {entropy_coef: 0.0}
reward: {scale: 0.05}
